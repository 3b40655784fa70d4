"""The web application, which serves static files and an authenticated JSON API."""

from collections.abc import Callable
from hmac import compare_digest

import msgspec
from flask import Flask, Response, abort, request
from msgspec import Struct

from fsdialog.errors import InputError
from fsdialog.review import views
from fsdialog.review.session import StaleError
from fsdialog.review.turns import SegmentEdit
from fsdialog.review.views import View
from fsdialog.review.worker import BackgroundWorker
from fsdialog.schemes import Scheme

UPCOMING_COUNT = 8
MAX_REQUEST_BYTES = 2**24
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class ViewRequest(Struct, kw_only=True, rename="camel"):
    """A request for the turn id `turn` or, with `advance`, the next turn in the review queue."""

    turn: int | None = None
    advance: bool = False
    in_file_order: bool = False
    skipped: list[int] = []


class ChangeRequest(ViewRequest, kw_only=True):
    turn: int
    version: str
    segments: list[SegmentEdit]


class UndoRequest(ViewRequest, kw_only=True):
    edit: int


class SearchRequest(Struct):
    query: str


def create_app(worker: BackgroundWorker, scheme: Scheme | None, port: int, token: str) -> Flask:
    """Return the web application for `worker`, which serves only paths under `/{token}/`."""
    app = Flask(__name__, static_url_path=f"/{token}")
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES
    session = worker.session
    hosts = {f"127.0.0.1:{port}", f"localhost:{port}"}

    @app.before_request
    def authorise_request() -> None:
        # The token stops other users of this machine. It is not a cookie, since a browser would
        # send that to every port of the host.
        if not compare_digest(request.path.split("/")[1].encode(), token.encode()):
            abort(403, "Invalid access token. Open the full URL printed by `fsdialog review`.")
        # The host stops a site that points its own name at this machine. The origin stops a
        # site that sends requests here, and so does JSON, which needs a preflight that fails.
        host = request.headers.get("Host")
        if host not in hosts or request.origin not in (None, f"http://{host}"):
            abort(403)
        if request.method == "POST" and not request.is_json:
            abort(415)

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(HEADERS)
        return response

    @app.get(f"/{token}/")
    def serve_page() -> Response:
        return app.send_static_file("index.html")

    @app.get(f"/{token}/api/status")
    def serve_status() -> Response:
        with session.lock:
            return _make_json_response({"status": views.describe_status(worker)})

    def register_endpoint[Body: Struct](
        name: str,
        body_type: type[Body],
    ) -> Callable[[Callable[[Body], View]], None]:
        """Return a decorator that serves /api/NAME, with a `body_type` body, under the lock."""

        def register_action(action: Callable[[Body], View]) -> None:
            def handle_request() -> Response:
                try:
                    body = msgspec.json.decode(request.get_data(), type=body_type)
                    with session.lock:
                        return _make_json_response(action(body))
                except StaleError:
                    return _make_json_response(
                        {"error": "the turn has changed since it was displayed; review it again"},
                        409,
                    )
                except (InputError, msgspec.DecodeError, UnicodeDecodeError) as error:
                    return _make_json_response({"error": str(error)}, 400)

            path = f"/{token}/api/{name}"
            app.add_url_rule(path, name, handle_request, methods=["POST"])

        return register_action

    def list_upcoming(query: ViewRequest, after: int | None) -> list[int]:
        if query.in_file_order:
            return session.queue.list_in_file_order(
                UPCOMING_COUNT + 1, -1 if after is None else after
            )
        return session.queue.list_least_confident(UPCOMING_COUNT + 1, query.skipped)

    def build_view(query: ViewRequest) -> View:
        turn_id = query.turn
        if turn_id is None or query.advance:
            turn_id = next(iter(list_upcoming(query, turn_id)), turn_id or 0)
        turn_id = max(0, min(turn_id, len(session) - 1))
        upcoming = [other for other in list_upcoming(query, turn_id) if other != turn_id]
        return {
            "status": views.describe_status(worker),
            "focus": views.describe_focus(session, turn_id) if len(session) else None,
            "breaches": views.list_violations(session.get_displayed_turn(turn_id), scheme)
            if len(session)
            else [],
            "upcoming": views.describe_previews(session, upcoming[:UPCOMING_COUNT]),
            "names": views.list_label_names(session, scheme),
        }

    @register_endpoint("look", ViewRequest)
    def get_view(query: ViewRequest) -> View:
        return build_view(query)

    @register_endpoint("change", ChangeRequest)
    def change_turn(query: ChangeRequest) -> View:
        edit = session.edit(query.turn, query.version, query.segments)
        return build_view(query) | {"edit": edit}

    @register_endpoint("undo", UndoRequest)
    def undo_edit(query: UndoRequest) -> View:
        query.turn, edit = session.undo(query.edit)
        return build_view(query) | {"edit": edit}

    @register_endpoint("retrain", ViewRequest)
    def retrain_model(query: ViewRequest) -> View:
        worker.retrain()
        return build_view(query)

    @register_endpoint("search", SearchRequest)
    def search_turns(body: SearchRequest) -> View:
        return {"matches": views.search_turns(session, body.query)}

    return app


def _make_json_response(view: View, status: int = 200) -> Response:
    return Response(msgspec.json.encode(view), status, mimetype="application/json")
