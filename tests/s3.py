"""A bucket on the S3 server that .ci/with-s3 starts, and a relay in front of it that can fail."""

import os
import socket
import threading
import time
from contextlib import suppress

KEY, SECRET = "made-up-key", "made-up-secret"


def client_environment(endpoint):
    """Variables that give a client the keys and the endpoint, so that it asks no other address."""
    return {
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ENDPOINT_URL_S3": endpoint,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "NO_PROXY": "127.0.0.1",
    }


def new_bucket(endpoint):
    """Return a client of the server, and the URL of a new bucket that takes writes."""
    import s3fs

    options = {"use_listings_cache": False, "skip_instance_cache": True}
    s3 = s3fs.S3FileSystem(key=KEY, secret=SECRET, endpoint_url=endpoint, **options)
    bucket = f"s3://audiofx-{os.urandom(4).hex()}"
    for _ in range(60):  # A server that has just started may have no volume yet.
        with suppress(OSError):
            s3.mkdirs(bucket, exist_ok=True)
            s3.pipe(f"{bucket}/ready", b"ready")
            s3.rm_file(f"{bucket}/ready")
            break
        time.sleep(0.5)
    return s3, bucket


class Relay:
    """Passes connections on to the server. `fails` sees each piece of a request, and may cut it."""

    def __init__(self, endpoint):
        self._server = "127.0.0.1", int(endpoint.rpartition(":")[2])
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.endpoint = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self.fails = lambda piece: False
        self.bytes_served = 0
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                server = socket.create_connection(self._server)
                for ends in ((client, server, True), (server, client, False)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pass_on, args=ends, daemon=True).start()

    def _pass_on(self, source, target, is_request):
        with suppress(OSError):
            while (piece := source.recv(1 << 16)) and not (is_request and self.fails(piece)):
                self.bytes_served += 0 if is_request else len(piece)
                target.sendall(piece)
        for end in (source, target):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        source.close()
