"""The review page's server. It listens on loopback, and answers only at a path that holds a secret token."""

import logging
import secrets
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from flask import Flask, Response, abort, request, send_file
from werkzeug.serving import make_server

from lnray.diagnosis.checks.rate import FEWEST_CHECKS
from lnray.errors import InputError
from lnray.review.outputs.pages import render_page
from lnray.review.server.session import ReviewSession

LOOPBACK = "127.0.0.1"
PICTURE_PIXELS = 1_400
"""The longest side of a picture on the page."""
THUMBNAIL_PIXELS = 96
SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self'; img-src 'self' data:; "
    "style-src 'unsafe-inline'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def serve(session: ReviewSession, port: int, announce: Callable[[str], None]) -> None:
    """Serve the review until the user interrupts it. `announce` gets its address. Port 0 is any free one."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)  # its line for each request would show the token
    token = secrets.token_urlsafe(24)
    server = make_server(LOOPBACK, port, review_app(session, token), threaded=True)
    follower = threading.Thread(target=session.follow_answers, daemon=True)
    follower.start()
    with suppress(KeyboardInterrupt):
        announce(f"http://{LOOPBACK}:{server.port}/{token}/")
        server.serve_forever()
    session.close()
    follower.join()


def review_app(session: ReviewSession, token: str) -> Flask:
    """Build the web application that review.js talks to. All its paths begin with the token."""
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = 10_000

    @app.before_request
    def refuse_strangers() -> None:
        is_for_this_machine = urlsplit(request.host_url).hostname in (LOOPBACK, "localhost")
        is_from_this_page = request.headers.get("Origin") in (None, request.host_url.rstrip("/"))
        has_token = secrets.compare_digest(request.path.split("/")[1].encode(), token.encode())
        if not (is_for_this_machine and is_from_this_page and has_token):
            abort(403, "This address is not that of the review that is running. Open the one that it printed.")

    @app.after_request
    def add_security_headers(response: Response) -> Response:
        response.headers.update(SECURITY_HEADERS)
        return response

    @app.errorhandler(InputError)
    @app.errorhandler(OSError)
    def explain_error(error: Exception) -> tuple[dict[str, str], int]:
        status_code = 400 if isinstance(error, InputError) else 500
        return {"error": str(error)}, status_code

    @app.get(f"/{token}/")
    def page() -> str:
        folder = session.folder
        data: dict[str, Any] = {"classes": folder.diagnosis.class_names, "version": folder.history.version.id}
        data["fewest_checks"] = FEWEST_CHECKS
        return render_page("review.html", display=folder.display, data=data, corrected=folder.writer.corrected_name)

    @app.get(f"/{token}/<any(search, review):name>.js")
    def script(name: str) -> Response:
        return Response(Path(__file__).with_name(f"{name}.js").read_bytes(), mimetype="text/javascript")

    @app.get(f"/{token}/corrected")
    def corrected() -> Response:
        return send_file(session.current_table(), as_attachment=True)

    @app.get(f"/{token}/answers")
    def earlier_answers() -> dict[str, Any]:
        return session.earlier_answers(request.args.get("count", 0, int), only_unsure="unsure" in request.args)

    @app.get(f"/{token}/status")
    def status() -> dict[str, Any]:
        return session.status()

    @app.get(f"/{token}/findings")
    def findings() -> dict[str, Any]:
        return {"headlines": session.headlines()}

    @app.get(f"/{token}/next")
    def next_question() -> dict[str, Any]:
        """Reply with the next question, or with that about the row which is asked for."""
        question = session.question(request.args.get("tab", ""), request.args.get("row", type=int))
        return {"question": question, "status": session.status()}

    @app.post(f"/{token}/answer")
    def answer() -> dict[str, Any]:
        """Save an answer, and reply with the next question. With `stay`, as for an undo, it is about the same row."""
        body = request.get_json()
        if not isinstance(body, dict) or not all(type(body.get(name)) is int for name in ("row", "answer")):
            raise InputError("expected the numbers of a row and an answer")
        previous_answer = session.record_answer(body["row"], body["answer"], str(body.get("version", "")))
        is_current = body.get("version") in (None, session.folder.history.version.id)
        row_to_show = body["row"] if body.get("stay") and is_current else None
        question = session.question(request.args.get("tab", ""), row_to_show)
        return {"previous_answer": previous_answer, "question": question, "status": session.status()}

    @app.get(f"/{token}/picture/<int:row>")
    def picture(row: int) -> Response:
        display = session.folder.display
        if display.pictures is None or row >= len(display.rows.labels):
            abort(404)
        longest_side = THUMBNAIL_PIXELS if "small" in request.args else PICTURE_PIXELS
        return Response(display.pictures.draw(row, longest_side, "JPEG"), mimetype="image/jpeg")

    return app
