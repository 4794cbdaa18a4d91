//! What the compiler reports, as text and as JSON.

use std::fmt::Write;
use std::time::Duration;

use hemi::{RemarkKind, Report};

use crate::settings::{RemarkFormat, Settings};

impl Settings {
    /// The dumps, remarks and times, as they go to standard error.
    pub fn show(&self, report: Report, reading: Duration) -> String {
        let mut text = String::new();
        for dump in &report.dumps {
            _ = writeln!(text, "{dump}");
        }
        for remark in &report.remarks {
            _ = match self.remarks {
                Some(RemarkFormat::Json) => writeln!(text, "{}", as_json(remark)),
                _ => writeln!(text, "{remark}"),
            };
        }
        if self.time_passes {
            let times: Vec<_> = [("read", reading)].into_iter().chain(report.times).collect();
            let total: Duration = times.iter().map(|(_, time)| time).sum();
            for (pass, time) in times.into_iter().chain([("total", total)]) {
                _ = writeln!(
                    text,
                    "{pass:20}{:10.3} ms{:6.1}%",
                    time.as_secs_f64() * 1e3,
                    100.0 * time.div_duration_f64(total)
                );
            }
        }
        text
    }
}

fn as_json(remark: &hemi::Remark) -> serde_json::Value {
    let kind = match remark.kind {
        RemarkKind::Applied => "applied",
        RemarkKind::Declined => "declined",
        _ => "warning",
    };
    serde_json::json!({
        "pass": remark.pass, "kind": kind, "function": remark.function, "file": remark.file,
        "line": remark.line, "column": remark.column, "message": remark.message,
    })
}
