//! One HTML page that shows each function after each pass.

use std::collections::HashSet;
use std::fmt::Write;

use crate::{Dump, RemarkKind, Report};

impl Report {
    /// A page that needs no other file. For each function it has a column for each dump that differs
    /// from the one before, with the new lines marked, and the remarks above them. A click on a value
    /// or a block lights it up in every column.
    ///
    /// It shows what [`Options::print_after`](crate::Options::print_after) and
    /// [`Options::remarks`](crate::Options::remarks) asked for.
    pub fn to_html(&self) -> String {
        let mut dumps: Vec<&Dump> = self.dumps.iter().collect();
        dumps.sort_by_key(|dump| &dump.function);
        let mut body = String::new();
        for dumps in dumps.chunk_by(|a, b| a.function == b.function) {
            self.write_function(&mut body, dumps);
        }
        include_str!("page.html").replacen("<main></main>", &format!("<main>\n{body}</main>"), 1)
    }

    fn write_function(&self, page: &mut String, dumps: &[&Dump]) {
        let name = &dumps[0].function;
        _ = writeln!(page, "<section><h2>@{}</h2><ul>", escape(name));
        for remark in self.remarks.iter().filter(|remark| remark.function == *name) {
            let class = if remark.kind == RemarkKind::Applied { "applied" } else { "declined" };
            _ = writeln!(
                page,
                r#"<li class="{class}"><b>{}</b>, line {}: {}</li>"#,
                remark.pass,
                remark.line,
                escape(&remark.message)
            );
        }
        page.push_str("</ul><div class=\"passes\">\n");
        let mut before: Option<&str> = None;
        for same in dumps.chunk_by(|a, b| a.text == b.text) {
            let idle: Vec<&str> = same[1..].iter().map(|dump| dump.pass).collect();
            let idle = if idle.is_empty() {
                String::new()
            } else {
                format!("then no change from {}", idle.join(", "))
            };
            _ = write!(page, r#"<details open><summary title="{idle}">{}</summary><pre>"#, same[0].pass);
            let old: Option<HashSet<&str>> = before.map(|text| text.lines().collect());
            for line in same[0].text.lines() {
                let is_new = old.as_ref().is_some_and(|old| !old.contains(line));
                _ = if is_new {
                    writeln!(page, "<ins>{}</ins>", escape(line))
                } else {
                    writeln!(page, "{}", escape(line))
                };
            }
            page.push_str("</pre></details>\n");
            before = Some(&same[0].text);
        }
        page.push_str("</div></section>\n");
    }
}

/// Text for between tags.
fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
