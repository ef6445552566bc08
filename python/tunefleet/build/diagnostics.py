"""Turns what a compiler said into an error, of the candidate or of the set-up."""

import re

from tunefleet.errors import BuildError, SetupError

MAX_MESSAGE = 4000
_BROKEN_SETUP = re.compile(
    r"No space left on device|Disk quota exceeded|(cannot|unable to) execute.*No such file"
    r"|'omp\.h' file not found"
    r"|Executable .* doesn't exist|cannot find '?(ld|crt\w+\.o|-lc\b|-lm\b|-lg?omp\b)"
)


def check_compiler(code: int, output: str) -> None:
    if code == 0:
        return
    message = output.strip() or f"the compiler ended with status {code} and said nothing"
    if len(message) > MAX_MESSAGE:  # Warnings must not push the first error out.
        start = message.rfind("\n", 0, max(message.find("error:"), 0)) + 1
        message = message[start : start + MAX_MESSAGE] + "\n[cut short]"
    if _BROKEN_SETUP.search(message):
        raise SetupError(
            f"the compiler cannot work:\n{message}\nFix: install or free what it lacks"
        )
    raise BuildError(message)
