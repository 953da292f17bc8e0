//! The console's files. `clients/js` has their source, and `npm run build` there writes them here.

use axum::Router;
use axum::http::header;
use axum::routing::get;

use super::Server;

/// The page can load nothing from elsewhere, and no script but its own can run in it.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src data:; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

pub(super) fn router() -> Router<Server> {
    let file = |kind: &'static str, text: &'static str| {
        get(async move || ([(header::CONTENT_TYPE, kind), (header::CONTENT_SECURITY_POLICY, POLICY)], text))
    };
    Router::new()
        .route("/", file("text/html; charset=utf-8", include_str!("index.html")))
        .route(
            "/console.json",
            get(async |server: axum::extract::State<Server>| {
                serde_json::json!(server.0.0.console_queries).to_string()
            }),
        )
        .route("/console.css", file("text/css; charset=utf-8", include_str!("console.css")))
        .route("/console.js", file("text/javascript; charset=utf-8", include_str!("console.js")))
}
