"""An S3 server on loopback."""

import logging
import urllib.request
from contextlib import contextmanager

# With these, no client looks for credentials or a region anywhere else.
ENVIRONMENT = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_REGION": "us-east-1",
}


@contextmanager
def bucket():
    """Yields a function from a path, such as bucket/folder, to its URI. The bucket "bucket" exists."""
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        endpoint = "{}:{}".format(*server.get_host_and_port())
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        direct.open(urllib.request.Request(f"http://{endpoint}/bucket", method="PUT")).close()
        yield lambda path: f"s3://{path}?endpoint_override={endpoint}&scheme=http&region=us-east-1"
    finally:
        server.stop()
