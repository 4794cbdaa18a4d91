//! Writes data as arrays of bytes, or as structs where it holds addresses.

use std::fmt::Write;

use hemi_ir::{Initializer, Relocation};

use super::Globals;
use crate::structured::text::list;

/// C11 promises string literals of this length.
const LONGEST_STRING: usize = 4095;
const BYTES_PER_LINE: usize = 24;

enum Member<'a> {
    /// The bytes up to the last that is set, and how many there are in all.
    Bytes(&'a [u8], u64),
    Address(&'a Relocation),
}

fn members(contents: &Initializer) -> Vec<Member<'_>> {
    let (mut members, mut start) = (Vec::new(), 0);
    for relocation in contents.relocations.iter().map(Some).chain([None]) {
        let end = relocation.map_or(contents.size.max(1), |relocation| relocation.offset);
        if end > start {
            let [from, to] = [start, end].map(|offset| (offset as usize).min(contents.bytes.len()));
            let length =
                contents.bytes[from..to].iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
            members.push(Member::Bytes(&contents.bytes[from..][..length], end - start));
        }
        members.extend(relocation.map(Member::Address));
        start = end + relocation.map_or(0, |relocation| u64::from(relocation.bytes));
    }
    members
}

pub(super) fn string(bytes: &[u8]) -> String {
    let escape = |&byte: &u8| match byte {
        b'\n' => "\\n".to_owned(),
        b'"' | b'\\' | b'?' => format!("\\{}", char::from(byte)),
        b' '..=b'~' => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", bytes.iter().map(escape).collect::<String>())
}

fn bytes(bytes: &[u8]) -> String {
    let is_text = bytes.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace());
    match bytes.len() {
        0 => "{0}".to_owned(),
        1..=LONGEST_STRING if is_text => string(bytes),
        length if length <= BYTES_PER_LINE => format!("{{{}}}", list(bytes.iter().map(u8::to_string))),
        _ => {
            let line = |chunk: &[u8]| format!("  {},\n", list(chunk.iter().map(u8::to_string)));
            format!("{{\n{}}}", bytes.chunks(BYTES_PER_LINE).map(line).collect::<String>())
        }
    }
}

impl Globals<'_> {
    fn is_function(&self, relocation: &Relocation) -> bool {
        self.module.symbols[relocation.target].function().is_some() && relocation.addend == 0
    }

    /// The definition of the struct that data needs, if any, and its declarator.
    pub fn data_type(&self, name: &str, contents: &Initializer) -> (String, String) {
        if contents.relocations.is_empty() {
            return (String::new(), format!("uint8_t {name}[{}]", contents.size.max(1)));
        }
        let is_aligned = contents
            .relocations
            .iter()
            .all(|relocation| relocation.offset % u64::from(relocation.bytes) == 0);
        let mut definition =
            format!("struct {}{name} {{\n", if is_aligned { "" } else { "__attribute__((packed)) " });
        for (index, member) in members(contents).into_iter().enumerate() {
            _ = match member {
                Member::Bytes(_, size) => writeln!(definition, "  uint8_t m{index}[{size}];"),
                Member::Address(relocation) if self.is_function(relocation) => {
                    writeln!(definition, "  void (*m{index})(void);")
                }
                Member::Address(_) => writeln!(definition, "  void *m{index};"),
            };
        }
        (definition + "};\n", format!("struct {name} {name}"))
    }

    pub fn initializer(&self, contents: &Initializer) -> String {
        let value = |member: &Member| match *member {
            Member::Bytes(set, _) => bytes(set),
            Member::Address(relocation) => match (&self.names[relocation.target], relocation.addend) {
                (name, _) if self.is_function(relocation) => format!("(void (*)(void)){name}"),
                (name, 0) => format!("(void *)&{name}"),
                (name, addend) => format!("(char *)&{name} + {addend}"),
            },
        };
        match &members(contents)[..] {
            [only @ Member::Bytes(..)] => value(only),
            members => format!(
                "{{\n{}}}",
                members.iter().map(|member| format!("  {},\n", value(member))).collect::<String>()
            ),
        }
    }
}
