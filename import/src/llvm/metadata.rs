//! Metadata: alias classes, source locations and branch weights. A node is parsed when it is first
//! used. Metadata only adds facts, so a node of an unknown shape is ignored.

use hemi_ir::{AliasClass, Align, Loc, SourceFile};
use rustc_hash::FxHashMap;

use super::Reader;
use super::scanner::{Position, Result, Scanner, unescape};

#[derive(Default)]
pub struct Metadata {
    nodes: Vec<Option<Position>>,
    /// The list of compilation units, which only text with debug data has.
    pub units: Option<Position>,
    classes_of_tags: FxHashMap<u64, AliasClass>,
    classes_of_types: FxHashMap<u64, AliasClass>,
    files_of_scopes: FxHashMap<u64, SourceFile>,
    files: FxHashMap<u64, SourceFile>,
}

/// What follows an instruction's operands.
#[derive(Default)]
pub struct Attachments {
    pub align: Option<Align>,
    pub class: AliasClass,
    pub weights: Option<u64>,
}

/// Clang's type trees are a few levels deep; a longer walk has met a cycle.
const MAX_TYPE_TREE_DEPTH: usize = 16;

impl<'s> Reader<'s> {
    pub(super) fn note_metadata(&mut self) -> Result<()> {
        let name = self.scan.name(b'!')?;
        self.scan.expect(b'=')?;
        if name == "llvm.dbg.cu" {
            self.metadata.units = Some(self.scan.position());
        }
        if let Some(number) = name.parse::<usize>().ok().filter(|&number| number < self.scan.text_len()) {
            let nodes = &mut self.metadata.nodes;
            nodes.resize(nodes.len().max(number + 1), None);
            nodes[number] = Some(self.scan.position());
        }
        Ok(())
    }

    /// Reads the rest of an instruction's line.
    pub(super) fn attachments(&mut self) -> Result<Attachments> {
        let mut found = Attachments::default();
        while self.scan.eat(b',') {
            if self.scan.eat_word("align") {
                found.align = Some(self.alignment()?);
                continue;
            }
            let kind = self.scan.name(b'!')?;
            self.scan.expect(b'!')?;
            let node = self.scan.number()?;
            match kind {
                "tbaa" => found.class = self.alias_class(node),
                "prof" => found.weights = Some(node),
                _ => {}
            }
        }
        if self.scan.at_line_end() { Ok(found) } else { Err(self.scan.expected("the end of the line")) }
    }

    /// Passes a comma that an operand follows, rather than an attachment.
    pub(super) fn operand_follows(&mut self) -> bool {
        let mut ahead = self.scan;
        let follows = ahead.eat(b',') && ahead.peek() != b'!' && !ahead.eat_word("align");
        follows && self.scan.eat(b',')
    }

    pub(super) fn node(&self, number: u64) -> Option<Scanner<'s>> {
        let mut scan = self.scan;
        scan.seek((*self.metadata.nodes.get(number as usize)?)?);
        Some(scan)
    }

    /// A scanner after the `!{!` that opens a node whose first item is a string or another node.
    fn tuple(&self, number: u64) -> Option<Scanner<'s>> {
        let mut scan = self.node(number)?;
        (scan.eat(b'!') && scan.eat(b'{') && scan.eat(b'!')).then_some(scan)
    }

    fn alias_class(&mut self, tag: u64) -> AliasClass {
        if let Some(&class) = self.metadata.classes_of_tags.get(&tag) {
            return class;
        }
        let class = self.top_access_type(tag).map_or(AliasClass::ANY, |ty| {
            let next =
                u16::try_from(self.metadata.classes_of_types.len() + 1).map_or(AliasClass::ANY, AliasClass);
            *self.metadata.classes_of_types.entry(ty).or_insert(next)
        });
        self.metadata.classes_of_tags.insert(tag, class);
        class
    }

    /// A type may overlap its ancestors, and hemi's classes are flat. So the class of an access is
    /// its type's ancestor just under `char`, and `char` itself has none.
    fn top_access_type(&self, tag: u64) -> Option<u64> {
        let second_item =
            |mut scan: Scanner<'_>| (scan.eat(b',') && scan.eat(b'!')).then(|| scan.number().ok())?;
        let mut scan = self.tuple(tag)?;
        scan.number().ok()?;
        let (mut child, mut ty) = (None, second_item(scan)?);
        for _ in 0..MAX_TYPE_TREE_DEPTH {
            let mut scan = self.tuple(ty)?;
            if scan.string().ok()? == "omnipotent char" {
                return child;
            }
            (child, ty) = (Some(ty), second_item(scan)?);
        }
        None
    }

    /// The weights of a branch's two edges.
    pub(super) fn branch_weights(&self, node: u64) -> Option<[u64; 2]> {
        let mut scan = self.tuple(node)?;
        if scan.string().ok()? != "branch_weights" || !scan.eat(b',') {
            return None;
        }
        if scan.eat(b'!') {
            scan.string().ok()?;
            scan.eat(b',');
        }
        let mut weight = || {
            let weight = scan.eat_word("i32").then(|| scan.number().ok())?;
            scan.eat(b',');
            weight
        };
        Some([weight()?, weight()?])
    }

    /// The place that the `!dbg` of the current line names.
    pub(super) fn debug_location(&mut self) -> Option<Loc> {
        let number = self.scan.after_last("!dbg !")?.number().ok()?;
        let node = self.node(number)?;
        let field = |name| node.after_last(name).and_then(|mut scan| scan.number().ok());
        let (line, column) = (field("line:").filter(|&line| line != 0)?, field("column:").unwrap_or(0));
        let scope = if field("file: !").is_some() { number } else { field("scope: !")? };
        let file = match self.metadata.files_of_scopes.get(&scope) {
            Some(&file) => file,
            None => {
                let file = self.source_file(self.node(scope)?.after_last("file: !")?.number().ok()?)?;
                *self.metadata.files_of_scopes.entry(scope).or_insert(file)
            }
        };
        Some(Loc::new(file, line as u32, column as u32))
    }

    fn source_file(&mut self, node: u64) -> Option<SourceFile> {
        if let Some(&file) = self.metadata.files.get(&node) {
            return Some(file);
        }
        let field = |node, name| self.node(node)?.after_last(name)?.string().ok();
        let (name, folder) = (field(node, "(filename:")?, field(node, " directory:").unwrap_or_default());
        // A name that is relative to where clang ran is as the user wrote it.
        let unit = self.metadata.units.and_then(|units| {
            let mut scan = self.scan;
            scan.seek(units);
            self.node(scan.after_last("{!")?.number().ok()?)?.after_last("file: !")?.number().ok()
        });
        let is_plain = folder.is_empty()
            || name.starts_with('/')
            || unit.and_then(|unit| field(unit, " directory:")) == Some(folder);
        let name = unescape(&if is_plain { name.to_owned() } else { format!("{folder}/{name}") });
        let file = self.module.files.intern(&String::from_utf8_lossy(&name));
        Some(*self.metadata.files.entry(node).or_insert(file))
    }
}
