"""`stoker completion`: the scripts for bash, zsh and fish, and the answers that they ask for."""

import os
import re
import shlex
from contextlib import suppress

import click
from click.shell_completion import split_arg_string

from stoker.cli.output import json_option, print_json

app = click.Group()

# Each passes the line up to the cursor, and completes files if the status is 1. Click's own scripts would lose
# the `=` at which bash splits words, and would put a space after it.
_SCRIPTS = {
    "bash": r"""_stoker() {
    local found
    COMPREPLY=()
    found=$(COMP_WORD=$2 command stoker completion bash --line "${COMP_LINE:0:COMP_POINT}" 2>/dev/null) ||
        { compopt -o default; return; }
    [[ $found ]] && mapfile -t COMPREPLY <<< "$found"
    [[ ${COMPREPLY[0]} == *[=.] ]] && compopt -o nospace
    return 0
}
complete -F _stoker stoker""",
    "zsh": r"""_stoker() {
    local found
    found=$(command stoker completion zsh --line "${(j: :)words[1,CURRENT]}" 2>/dev/null) ||
        { compset -P '*='; _files; return; }
    local -a all=(${(f)found})
    local -a open=(${(M)all:#*[=.]}) whole=(${all:#*[=.]})
    compadd -S '' -a open
    compadd -a whole
    (( $#all ))
}
(( $+functions[compdef] )) || { autoload -Uz compinit && compinit }
compdef _stoker stoker""",
    "fish": r"""function __stoker_complete
    set -g __stoker_found (command stoker completion fish --line (commandline -cp | string collect) 2>/dev/null)
end
complete -c stoker -e
complete -c stoker -f -n __stoker_complete -a '$__stoker_found'""",
}


@app.command()
@click.argument("shell", type=click.Choice(list(_SCRIPTS)), metavar="bash|zsh|fish")
@click.option("--line", hidden=True)
@json_option
@click.pass_context
def completion(context: click.Context, shell: str, line: str | None, as_json: bool) -> None:
    """Print the script with which Tab completes commands, keys, their choices and runs."""
    if line is None:
        (print_json if as_json else print)(_SCRIPTS[shell])
        return
    from stoker.cli.candidates import candidates

    # With a mark at its end, an empty last word is one too.
    *before, typed = split_arg_string(f"{line}\0")[1:] or ["\0"]
    typed = typed.removesuffix("\0")
    found = candidates(context.find_root().command, before, typed)
    if found is None:
        raise SystemExit(1)
    for word, meaning in found.items():
        if word.startswith(typed) and word.isprintable():
            if shell == "bash":
                print(_for_bash(word, typed, line))
            else:
                print(f"{word}\t{' '.join(meaning.split())}" if shell == "fish" else word)


def _for_bash(word: str, typed: str, line: str) -> str:
    """Bash replaces only what follows the last `=`, `:` or open quote, and inserts an answer with no quoting."""
    rest = word[len(typed) :]
    if _is_whole(line):
        rest = re.sub(r"[^\w./,:=@%+-]", r"\\\g<0>", rest)
    elif _is_whole(f"{line}'"):
        rest = rest.replace("'", "'\\''")
    else:
        rest = re.sub(r'["$`\\]', r"\\\g<0>", rest).replace("!", '"\\!"')
        # Bash closes the quote, unless the answer happens to end in one.
        rest += '"' * rest.endswith('"')
    return os.environ.get("COMP_WORD", "") + rest


def _is_whole(line: str) -> bool:
    with suppress(ValueError):
        return bool(shlex.split(line))
    return False
