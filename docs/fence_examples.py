"""Show the docstrings' examples as code. Markdown would read each ``>>>`` as three quotations."""

import re

import griffe


class FenceExamples(griffe.Extension):
    def on_instance(self, *, obj, **_):
        if obj.docstring:
            fenced = r"```pycon\n\g<0>\n```"
            obj.docstring.value = re.sub(r"(?m)^>>>.*(\n.+)*", fenced, obj.docstring.value)
