//! The text form.

use hemi_ir::{text, verify};

/// Every construct, as the printer writes it.
pub const EVERYTHING: &str = include_str!("everything.hemi");

#[test]
fn printing_gives_back_the_text() {
    let module = text::parse("everything.hemi", EVERYTHING).unwrap();
    verify::module(&module).unwrap();
    assert_eq!(text::print(&module), EVERYTHING);
}
