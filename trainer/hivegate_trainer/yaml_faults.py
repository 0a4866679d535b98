"""What to tell somebody whose YAML does not parse."""

import yaml

_NO_BREAK_SPACE = "\N{NO-BREAK SPACE}".encode()


def syntax_fault(error: yaml.MarkedYAMLError, content: bytes) -> str:
    """The line, the cause and the remedy. The parser notices a no-break space only on a later line."""
    last = error.problem_mark.line + 1 if error.problem_mark else 1
    for number, line in enumerate(content.splitlines()[:last], 1):
        if _NO_BREAK_SPACE in line.partition(b"#")[0].partition(b": ")[0]:
            return f"line {number} has a no-break space, as text from a web page may; type its spaces again"
    return f"line {last}: {error.problem}; indent with spaces, and write `key: value`"
