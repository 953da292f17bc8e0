//! `livelite status`.

use std::time::Duration;

use serde_json::Value as Json;

use super::outcome::Outcome;
use super::source::Token;
use super::terminal::{fit, print_table};

/// List a server's subscriptions
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  livelite status\n  livelite status https://live.example --token-file token.txt"
)]
pub(super) struct Arguments {
    /// The server
    #[arg(default_value = "http://127.0.0.1:7070")]
    url: String,
    #[command(flatten)]
    token: Token,
}

pub(super) fn run(arguments: &Arguments) -> Outcome {
    _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let agent = ureq::Agent::config_builder()
        .http_status_as_error(false)
        .timeout_global(Some(Duration::from_secs(30)))
        .build()
        .new_agent();
    let url = format!(
        "{}{}",
        if arguments.url.contains("://") { "" } else { "http://" },
        arguments.url.trim_end_matches('/')
    );
    let token = arguments.token.read()?;
    let (mut all, mut cursor) = (Vec::new(), Some(String::new()));
    while let Some(after) = cursor {
        let request =
            agent.get(format!("{url}/v1/subscriptions")).query("limit", "1000").query("start_after", after);
        let request = token
            .iter()
            .fold(request, |request, token| request.header("authorization", format!("Bearer {token}")));
        let mut response = request.call().map_err(|error| format!("cannot reach {url}: {error}"))?;
        let mut page: Json =
            serde_json::from_reader(std::io::BufReader::new(response.body_mut().as_reader()))
                .unwrap_or_default();
        let Some(Json::Array(subscriptions)) = page.get_mut("subscriptions").map(Json::take) else {
            return Err(page["message"]
                .as_str()
                .map_or_else(
                    || format!("{url} is no livelite server: it answered {}", response.status()),
                    Into::into,
                )
                .into());
        };
        all.extend(subscriptions);
        cursor = page["next"].as_str().map(Into::into);
    }
    let rows = all.iter().map(|item| {
        let text = |name: &str| {
            item[name].as_str().map_or_else(
                || item[name].as_u64().map(|count| count.to_string()).unwrap_or_default(),
                Into::into,
            )
        };
        let errors: u64 =
            ["query_errors", "system_errors"].iter().filter_map(|name| item[name].as_u64()).sum();
        let latency = format!("{:.3} ms", item["average_latency_ms"].as_f64().unwrap_or(0.0));
        let sql = fit(&text("sql").split_whitespace().collect::<Vec<_>>().join(" "), 80, false);
        let [id, label, connection, status, strategy, rows, changes, updates] =
            ["id", "label", "connection", "status", "strategy", "rows", "changes_received", "updates_sent"]
                .map(text);
        [id, label, connection, status, strategy, rows, changes, updates, errors.to_string(), latency, sql]
    });
    Ok(print_table(
        [
            "ID",
            "LABEL",
            "CONNECTION",
            "STATUS",
            "STRATEGY",
            "ROWS",
            "CHANGES",
            "UPDATES",
            "ERRORS",
            "LATENCY",
            "SQL",
        ],
        rows,
    )?)
}
