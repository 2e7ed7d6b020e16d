"""A bucket server on loopback that fails on demand.

It is moto's S3. Cloud Storage's XML API, which `gs://` uses, is the same protocol but for how a
write is made conditional, so the server adds Google's generations. On demand it also has Google's
limit of one change a second to an object.
"""

import collections
import io
import itertools
import logging
import math
import threading
import time

import boto3
from moto.server import create_backend_app
from werkzeug.serving import make_server
from werkzeug.wrappers import Request, Response

CREDENTIALS = {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy"}
EXCUSE = "The stand-in says no"
LOST_ANSWER = "lost answer"  # the request takes effect, and the client is told that it failed
TOO_OFTEN = "The object exceeded the rate limit for object mutation operations"


class BucketServer:
    """`fault(request)` may return an HTTP status to answer with, or LOST_ANSWER."""

    def __init__(self):
        self.fault = lambda request: None
        self.faults_dealt = 0
        self.limit_changes(None)
        self._moto = create_backend_app("s3")
        self._generations = {}
        self._count = itertools.count(1)
        self._one_at_a_time = threading.Lock()  # moto's conditions are not atomic

    def __enter__(self):
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self._server = make_server("127.0.0.1", 0, self._answer, threaded=True)
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        self.host = f"127.0.0.1:{self._server.port}"
        session = boto3.Session(*CREDENTIALS.values(), region_name="us-east-1")
        self.client = session.client("s3", endpoint_url=f"http://{self.host}")
        self.client.create_bucket(Bucket="bucket")
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def limit_changes(self, clock=time.monotonic):
        """From now on, by this clock or not at all. Creating and deleting are changes too."""
        self._clock, self._changed_at = clock, {}
        self.changes, self.refusals = collections.Counter(), collections.Counter()

    def uri(self, scheme, path, bucket="bucket"):
        """For s3://, the environment should hold `CREDENTIALS`."""
        user = {"gs": "anonymous@", "s3": ""}[scheme]
        return f"{scheme}://{user}{bucket}/{path}?endpoint_override={self.host}&scheme=http"

    def keys(self, path):
        """What is under `path`, and the generation of each. It works in an outage too."""
        start = f"/bucket/{path}/"
        found = self._generations.copy().items()
        return {key.removeprefix(start): each for key, each in found if key.startswith(start)}

    def download(self, path, folder):
        """Copy what is under `path` with another client than the product's."""
        pages = self.client.get_paginator("list_objects_v2")
        for each in pages.paginate(Bucket="bucket", Prefix=f"{path}/").search("Contents"):
            target = folder / each["Key"].removeprefix(f"{path}/")
            target.parent.mkdir(parents=True, exist_ok=True)
            found = self.client.get_object(Bucket="bucket", Key=each["Key"])
            target.write_bytes(found["Body"].read())
        return folder

    def _answer(self, environ, start_response):
        request = Request(environ)
        environ["wsgi.input"] = io.BytesIO(request.get_data())
        fault = self.fault(request)
        if fault in (None, LOST_ANSWER):
            with self._one_at_a_time:
                response = self._serve(request)
        if fault:
            self.faults_dealt += 1
            response = _error(503 if fault == LOST_ANSWER else fault)
        return response(environ, start_response)

    def _serve(self, request):
        environ, key = request.environ, request.path
        generation = self._generations.get(key, 0)
        wanted = request.headers.get("x-goog-if-generation-match")
        if wanted is not None and int(wanted) != generation:
            return _error(412)
        if self._clock and (request.method == "PUT" or (request.method == "DELETE" and generation)):
            if self._clock() - self._changed_at.get(key, -math.inf) < 1:
                self.refusals[key] += 1
                return _error(429, "SlowDown", TOO_OFTEN)
            self._changed_at[key] = self._clock()
            self.changes[key] += 1
        # Google's clients escape the slashes in a key, and anonymous ones sign nothing.
        environ["RAW_URI"] = environ["REQUEST_URI"] = environ["RAW_URI"].replace("%2F", "/")
        environ["HTTP_AUTHORIZATION"] = "AWS4-HMAC-SHA256 Credential=x/1/us-east-1/s3/aws4_request"
        response = Response.from_app(self._moto, environ, buffered=True)
        if response.status_code < 300 and request.method == "PUT":
            generation = self._generations[key] = next(self._count)
        elif request.method == "DELETE" and generation:
            del self._generations[key]
        elif request.method == "DELETE" and "x-amz-date" not in request.headers:
            return _error(404)  # where S3 answers 204
        response.headers["x-goog-generation"] = str(generation)
        return response


def _error(status, code="Injected", message=EXCUSE):
    body = f"<Error><Code>{code}</Code><Message>{message}.</Message></Error>"
    return Response(body, status, content_type="application/xml")
