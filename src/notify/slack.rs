//! An alert for Slack's incoming webhooks.

use std::time::Duration;

use serde_json::json;

use super::alert::Alert;

/// Slack refuses a section of more characters.
const SECTION: usize = 3000;

/// Slack takes one message a second, and short bursts.
pub fn pause_before(count: usize) -> Duration {
    Duration::from_secs((count >= 3).into())
}

/// All of it is plain text, so that nothing from a host can mention, link or format.
pub fn body(alert: &Alert) -> String {
    let section = |text: &str| json!({"type": "section", "text": {"type": "plain_text", "text": text, "emoji": false}});
    let title = escape(&alert.title());
    let text = escape(&alert.body(SECTION, |text| escape(text).encode_utf16().count()));
    let message = json!({
        "text": title,
        "mrkdwn": false,
        "parse": "none",
        "unfurl_links": false,
        "unfurl_media": false,
        "blocks": [section(&title), section(&text)],
    });
    message.to_string()
}

fn escape(text: &str) -> String {
    (text.replace('&', "&amp;").replace('<', "&lt;")).replace('>', "&gt;")
}
