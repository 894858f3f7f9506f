"""A report as its reader sees it."""

import re
from html.parser import HTMLParser


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.texts = [], [], []
        self.rows, self._is_in_cell = [], False
        self.feed(html)
        self.text = "\n".join(self.texts)
        assert not {"script", "img", "link", "iframe", "image"} & set(self.tags)
        assert all(link.startswith("#") for link in self.links)
        assert not re.search(r"\b(nan|None)\b", self.text)
        assert len(html) < 500_000

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]
        if tag == "tr":
            self.rows.append([])
        elif tag in ("td", "th"):
            self.rows[-1].append("")
            self._is_in_cell = True

    def handle_endtag(self, tag):
        self._is_in_cell &= tag not in ("td", "th")

    def handle_data(self, data):
        self.texts.append(data)
        if self._is_in_cell:
            self.rows[-1][-1] += data

    def row(self, first):
        """The other cells of the last row that starts so."""
        return [cells for cells in self.rows if cells[0] == first][-1][1:]
