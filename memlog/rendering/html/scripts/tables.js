// Tables that are searched and sorted. A cell is text, or a list: what to sort by, the text, and perhaps a class.

const ROWS_AT_ONCE = 200;
const textOf = (cell) => (Array.isArray(cell) ? cell[1] : cell);
const keyOf = (cell) => (Array.isArray(cell) ? cell[0] : cell.toLowerCase());
const isNumber = (cell) => typeof keyOf(cell) === "number";

// A number is found with or without its commas, and a size also by its bytes.
function searchedText(row) {
  const text = row.map(textOf).join(" ").toLowerCase();
  return [text, text.replace(/(?<=\d),(?=\d{3})/g, ""), ...row.map(keyOf).filter(Number.isInteger)].join(" ");
}

class Table {
  // `onSearch` is called in place of `show`, by a part that narrows the rows further.
  constructor(part, onSearch = () => this.show(this.found())) {
    this.rows = dataOf(part);
    this.texts = new Map(this.rows.map((row) => [row, searchedText(row)]));
    [this.input, this.output, this.box, this.body] = ["input", "output", ".scroll", "tbody"].map((name) => part.querySelector(name));
    const headers = [...part.querySelectorAll("th")];
    this.headers = headers.map((header) => header.textContent);
    headers.forEach((header, column) => {
      const holdsNumbers = isNumber(this.rows[0][column]);
      header.className = holdsNumbers ? "number" : "text";
      header.addEventListener("click", () => {
        const before = header.getAttribute("aria-sort");
        const descending = before ? before === "ascending" : holdsNumbers;
        for (const other of headers) other.removeAttribute("aria-sort");
        header.setAttribute("aria-sort", descending ? "descending" : "ascending");
        // What has no figure comes last either way.
        this.order = (one, other) => {
          const [a, b] = [keyOf(one[column]), keyOf(other[column])];
          return (a === -1) - (b === -1) || ((a > b) - (a < b)) * (descending ? -1 : 1);
        };
        this.show(this.shown, this.output.textContent);
      });
    });
    this.input.addEventListener("input", onSearch);
    this.box.addEventListener("scroll", () => {
      if (this.box.scrollTop + 3 * this.box.clientHeight > this.box.scrollHeight) this.addRows();
    });
  }

  found() {
    const words = this.input.value.toLowerCase().split(/\s+/);
    return this.rows.filter((row) => words.every((word) => this.texts.get(row).includes(word)));
  }

  show(rows, count = `${grouped(rows.length)} of ${counted(this.rows.length, "row")}`) {
    this.shown = this.order ? rows.toSorted(this.order) : rows;
    this.output.textContent = count;
    this.body.replaceChildren();
    this.addRows();
    this.box.scrollTop = 0;
  }

  // The next rows come as the end of those before scrolls into view.
  addRows() {
    const from = this.body.rows.length;
    for (const row of this.shown.slice(from, from + ROWS_AT_ONCE)) {
      const cells = row.map((cell, column) => {
        const text = textOf(cell);
        const classes = [isNumber(cell) ? "number" : "text", Array.isArray(cell) && cell[2], ["", "-"].includes(text) && "empty"];
        const made = element("td", classes.filter(Boolean).join(" "), ...(text.length > 16 ? breakable(text) : [text]));
        made.dataset.header = this.headers[column];
        return made;
      });
      this.body.append(element("tr", "", ...cells));
    }
  }
}
