"""How is a job doing while it runs? The usual analyses answer that, on a bounded part of its tables."""
