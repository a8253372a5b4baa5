"""A systemd unit for the server."""

import getpass
import os
import sys

from stoker.runtime.folders import Home

# What the server, as it would start from this shell, goes by. Keys to other services belong in the environment file.
_CARRIED = ("PATH", "CUDA_VISIBLE_DEVICES", "LD_LIBRARY_PATH", "HF_HOME")
_UNIT = """\
[Unit]
Description=Stoker training server
After=network-online.target remote-fs.target
StartLimitIntervalSec=0

[Service]
{user}ExecStart={python} -P -m stoker serve --take-over
{variables}
EnvironmentFile=-{environment_file}
Restart=on-failure
RestartSec=2
# Runs are not the server's to take along: a stop or a restart ends the server alone,
KillMode=process
# and a run that the kernel ends for want of memory ends nothing else.
OOMPolicy=continue
TasksMax=infinity
LimitNOFILE=65536

[Install]
WantedBy={target}
"""


def unit(home: Home, *, for_user: bool) -> str:
    variables = {"STOKER_HOME": str(home.path), **{name: os.environ[name] for name in _CARRIED if name in os.environ}}
    return _UNIT.format(
        user="" if for_user else f"User={getpass.getuser()}\n",
        python=_quoted(sys.executable),
        variables="\n".join(f"Environment={_quoted(f'{name}={value}')}" for name, value in variables.items()),
        environment_file=str(home.path / "environment").replace("%", "%%"),
        target="default.target" if for_user else "multi-user.target",
    )


def _quoted(text: str) -> str:
    return '"' + text.translate({ord("\\"): "\\\\", ord('"'): '\\"', ord("\n"): "\\n", ord("%"): "%%"}) + '"'
