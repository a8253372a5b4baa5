"""A real nginx before a lab's server, with the `location` that the manual gives."""

import re
import shutil
import socket
import subprocess
from contextlib import contextmanager

import pytest
import trustme

from tests.lab import REPOSITORY, until

_CONFIG = """
daemon off; master_process off; pid {folder}/nginx.pid; error_log {folder}/error.log;
events {{}}
http {{
    access_log off;
    client_body_temp_path {folder}; proxy_temp_path {folder};
    fastcgi_temp_path {folder}; uwsgi_temp_path {folder}; scgi_temp_path {folder};
    server {{
        listen 127.0.0.1:{port} ssl;
        ssl_certificate {folder}/proxy.pem; ssl_certificate_key {folder}/proxy.pem;
        {location}
    }}
}}
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def certify(path):
    """Writes a key and a certificate for localhost. Returns the file of the authority that signed it."""
    authority = trustme.CA()
    authority.issue_cert("localhost", "127.0.0.1").private_key_and_cert_chain_pem.write_to_path(path)
    authority.cert_pem.write_to_path(path.with_name("authority.pem"))
    return path.with_name("authority.pem")


@contextmanager
def behind_nginx(lab, folder, strips_prefix=False):
    """Starts the lab's server too. Yields the public address, and the file of its certificate's authority."""
    if not (program := shutil.which("nginx") or shutil.which("/usr/sbin/nginx")):
        pytest.skip("needs nginx")
    port, authority = free_port(), certify(folder / "proxy.pem")
    lab.configure(url=(url := f"https://localhost:{port}/stoker"))
    manual = (REPOSITORY / "docs/server.md").read_text()
    location = re.search(r"```nginx\n(.*?)```", manual, re.DOTALL)[1]
    location = location.replace("http://127.0.0.1:7865", lab.start().url + "/" * strips_prefix)
    (folder / "nginx.conf").write_text(_CONFIG.format(folder=folder, port=port, location=location))
    with subprocess.Popen([program, "-e", folder / "error.log", "-c", folder / "nginx.conf"]) as nginx:
        try:
            until(lambda: nginx.poll() is not None or (folder / "nginx.pid").exists())
            assert nginx.poll() is None, (folder / "error.log").read_text()
            yield url, authority
        finally:
            nginx.terminate()
