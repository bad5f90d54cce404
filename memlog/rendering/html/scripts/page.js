// Sets the parts up, and ties them together: picks, links, folds and the colour scheme.

const partsOf = (selector, Kind) => new Map([...document.querySelectorAll(selector)].map((part) => [part, new Kind(part)]));
const figures = partsOf("figure", Figure);
const tensorViews = partsOf(".tensors", Tensors);
const isShown = (part) => !part.closest(".fold:not([open])");

// One figure at a time, so that the top of the page can be read while the rest is drawn.
async function drawWhatIsShown() {
  for (const [part, figure] of figures) {
    if (figure.isDrawn || !isShown(part)) continue;
    await figure.draw();
    await new Promise((resume) => setTimeout(resume));
  }
  document.body.dataset.drawn = Math.round(performance.now());
}

function goTo(heading) {
  const fold = heading.closest(".fold");
  if (fold) fold.open = true;
  heading.scrollIntoView();
}

function setUpLinks() {
  const headings = [...document.querySelectorAll("h2")];
  const links = headings.map((heading, number) => {
    heading.id = `part-${number + 1}`;
    return Object.assign(element("a", "", heading.textContent), { href: `#${heading.id}`, onclick: () => goTo(heading) });
  });
  if (links.length > 1) document.querySelector(".contents").append(...links);
  for (const bar of document.querySelectorAll("[data-link]")) {
    bar.onclick = () => goTo(headings.find((heading) => heading.closest(".fold") && heading.textContent === bar.dataset.link));
  }
}

// Picks out the tensors of a line or a layer, or with null none. A strip at the bottom says what is picked.
function pick(row) {
  const before = document.querySelector('[data-key][aria-pressed="true"]');
  document.querySelector(".picked")?.remove();
  for (const own of [before, row].filter(Boolean)) {
    own.setAttribute("aria-pressed", own === row);
    const ledger = own.closest(".ledger");
    const [timeline, tensors] = [figures.get(ledger.querySelector("figure")), tensorViews.get(ledger.querySelector(".tensors"))];
    timeline.pick = tensors.pick = own === row ? { ...row.dataset } : null;
    tensors.table.input.value = "";
    timeline.draw();
    tensors.open([]);
    if (own !== row) continue;
    const links = Object.entries({ Timeline: timeline.figure, Tensors: tensors.part }).map(([text, part]) => button(text, () => part.scrollIntoView()));
    const summary = element("span", "", element("span", "bold", row.dataset.value), ` holds ${tensors.summary(tensors.picked())}`);
    document.body.append(element("div", "picked", summary, ...links, button("Show all", () => pick(null))));
  }
}

function setUpPicks() {
  for (const row of document.querySelectorAll("[data-key]")) {
    row.onclick = () => pick(row.getAttribute("aria-pressed") === "true" ? null : row);
  }
  addEventListener("keydown", (event) => event.key === "Escape" && pick(null));
}

// A long file opens at the line that holds most.
function scrollToLargestLines(within) {
  for (const code of within.querySelectorAll(".code")) {
    const largest = [...code.querySelectorAll(".track span")].find((bar) => bar.style.width === "100%")?.closest(".line");
    if (largest && largest.offsetTop > 0.8 * code.clientHeight) code.scrollTop = largest.offsetTop - code.clientHeight / 2;
  }
}

for (const table of partsOf(".listing", Table).values()) table.show(table.rows);
for (const [part, tensors] of tensorViews) if (isShown(part)) tensors.show();
for (const cell of document.querySelectorAll(".wide td.text, .label")) if (cell.textContent.length > 20) cell.replaceChildren(...breakable(cell.textContent));
for (const fold of document.querySelectorAll(".fold")) {
  fold.addEventListener("toggle", () => fold.open && document.body.dataset.drawn && (scrollToLargestLines(fold), drawWhatIsShown()));
}
DARK.addEventListener("change", () => {
  for (const figure of figures.values()) if (figure.isDrawn) figure.draw();
  for (const tensors of tensorViews.values()) tensors.show();
});
setUpLinks();
setUpPicks();
scrollToLargestLines(document);
drawWhatIsShown();
