//! Reads and checks a model file.

use std::collections::BTreeMap;
use std::ops::Range;

use hemi_ir::{Diagnostic, Type};
use serde::Deserialize;
use toml::Spanned;

use crate::model::{Timings, unknown_feature};
use crate::{Arch, Caches, Class, Core, Feature, Features, Model, Timing};

/// The widths that may follow the name of a class.
const VECTOR_WIDTHS: [u32; 4] = [64, 128, 256, 512];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ModelFile {
    name: String,
    source: String,
    arch: Arch,
    features: Vec<Spanned<String>>,
    core: Spanned<Core>,
    caches: Spanned<Caches>,
    timings: Spanned<BTreeMap<Spanned<String>, Row>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Row {
    latency: Spanned<f32>,
    /// Without it, each port starts one micro-operation a cycle.
    throughput: Option<Spanned<f32>>,
    ports: Spanned<Vec<Spanned<String>>>,
}

/// The bytes of the file that are at fault, and why.
type Fault = (Range<usize>, String);

impl Model {
    /// Reads a model file.
    ///
    /// # Errors
    ///
    /// The first fault in it, with its line and field.
    pub fn parse(file_name: &str, text: &str) -> Result<Model, Diagnostic> {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let syntax = |error: toml::de::Error| {
            let span = error.span().unwrap_or_default();
            let field = field_at(text, span.start)
                .filter(|_| span.start > 0)
                .map(|field| format!("{field}: "))
                .unwrap_or_default();
            (span, format!("{field}{}", error.message()))
        };
        let check = |file: ModelFile| file.check(text);
        toml::from_str(text).map_err(syntax).and_then(check).map_err(|(span, message)| {
            let before = &text[..span.start];
            let column = before.rsplit('\n').next().map_or(0, |line| line.chars().count()) + 1;
            Diagnostic::at(file_name, before.matches('\n').count() as u32 + 1, column as u32, message)
        })
    }
}

/// The field that the line at `offset` sets, such as `core.ports`.
fn field_at(text: &str, offset: usize) -> Option<String> {
    let start = text[..offset].rfind('\n').map_or(0, |end| end + 1);
    let key = text[start..].lines().next()?.split_once('=')?.0.trim();
    let table = text[..start].lines().rev().find_map(|line| line.trim().strip_prefix('[')?.split_once(']'));
    Some(table.map_or(key.to_owned(), |(table, _)| format!("{}.{key}", table.trim())))
}

impl ModelFile {
    fn check(self, text: &str) -> Result<Model, Fault> {
        let feature = |name: &Spanned<String>| {
            Feature::from_name(self.arch, name.get_ref()).ok_or_else(|| {
                (name.span(), format!("features: {}", unknown_feature(self.arch, name.get_ref())))
            })
        };
        let features: Features = self.features.iter().map(feature).collect::<Result<_, _>>()?;
        let (core, caches) = (self.core.get_ref(), self.caches.get_ref());
        let power_of_two = |number: u32| number.is_power_of_two() && number <= 4096;
        for (field, holds, rule) in [
            ("core.issue_width", (1..=64).contains(&core.issue_width), "be from 1 to 64"),
            ("core.reorder_buffer", core.reorder_buffer <= 1 << 16, "be at most 65536"),
            ("core.ports", (1..=32).contains(&core.ports.len()), "name 1 to 32 ports"),
            ("core.threads", (1..=8).contains(&core.threads), "be from 1 to 8"),
            ("core.fetch_alignment", power_of_two(core.fetch_alignment), "be a power of two up to 4096"),
            (
                "core.vector_bits",
                core.vector_bits == 0 || power_of_two(core.vector_bits),
                "be 0 or a power of two up to 4096",
            ),
            (
                "core.datapath_bits",
                core.datapath_bits.is_none_or(|bits| bits >= 128 && power_of_two(bits)),
                "be a power of two from 128 to 4096",
            ),
            (
                "core.full_rate_bits",
                core.full_rate_bits.is_none_or(|bits| bits >= 128 && power_of_two(bits)),
                "be a power of two from 128 to 4096",
            ),
            ("caches.line", power_of_two(caches.line), "be a power of two up to 4096"),
        ] {
            if !holds {
                let table = if field.starts_with("core") { self.core.span() } else { self.caches.span() };
                let mut line_starts = text.match_indices('\n').map(|(end, _)| end + 1);
                let line = line_starts.find(|&start| field_at(text, start).as_deref() == Some(field));
                return Err((line.map_or(table, |start| start..start), format!("{field} must {rule}")));
            }
        }
        let timings = self.check_timings()?;
        let ModelFile { name, source, arch, core, caches, .. } = self;
        Ok(Model {
            name,
            source,
            arch,
            features,
            core: core.into_inner(),
            caches: caches.into_inner(),
            timings,
            is_plain: false,
        })
    }

    fn check_timings(&self) -> Result<Vec<Timings>, Fault> {
        let mut any = vec![None; Class::ALL.len()];
        let mut vector = vec![None; Class::ALL.len()];
        let mut by_width = vec![Vec::new(); Class::ALL.len()];
        let mut by_type = vec![Vec::new(); Class::ALL.len()];
        for (key, row) in self.timings.get_ref() {
            let field = format!("timings.{}", key.get_ref());
            let (name, ty) =
                key.get_ref().split_once('-').map_or((&key.get_ref()[..], None), |(a, b)| (a, Some(b)));
            let class = Class::ALL.iter().find(|class| class.name() == name);
            let class = *class.ok_or_else(|| (key.span(), format!("{field}: there is no class `{name}`")))?;
            let timing = self.check_row(&field, row)?;
            match ty.map(|name| Type::from_name(name).ok_or(name)) {
                None => any[class as usize] = Some(timing),
                Some(Ok(ty)) => by_type[class as usize].push((ty, timing)),
                Some(Err("vector")) => vector[class as usize] = Some(timing),
                Some(Err(name))
                    if let Some(bits) = VECTOR_WIDTHS.into_iter().find(|bits| bits.to_string() == name) =>
                {
                    by_width[class as usize].push((bits, timing))
                }
                Some(Err(name)) => return Err((key.span(), format!("{field}: there is no type `{name}`"))),
            }
        }
        let mut timings: Vec<Timings> = Vec::new();
        for (&class, (any, by_type)) in Class::ALL.iter().zip(any.into_iter().zip(by_type)) {
            let fallback = class.fallback().filter(|_| any.is_none()).map(|other| &timings[other as usize]);
            let any = any.or(fallback.map(|fallback| fallback.any));
            let any =
                any.ok_or_else(|| (self.timings.span(), format!("timings.{} is missing", class.name())))?;
            let own = &by_width[class as usize];
            let by_width =
                fallback.filter(|_| own.is_empty()).map_or(own, |fallback| &fallback.by_width).clone();
            timings.push(Timings { any, vector: vector[class as usize], by_width, by_type });
        }
        Ok(timings)
    }

    fn check_row(&self, field: &str, row: &Row) -> Result<Timing, Fault> {
        let mut ports = 0u32;
        for port in row.ports.get_ref() {
            let name = port.get_ref();
            let index = self.core.get_ref().ports.iter().position(|known| known == name);
            ports |= 1
                << index
                    .ok_or_else(|| (port.span(), format!("{field}.ports: core.ports has no `{name}`")))?;
        }
        if ports == 0 {
            return Err((row.ports.span(), format!("{field}.ports names no port")));
        }
        let cycles = |name: &str, figure: &Spanned<f32>| match *figure.get_ref() {
            cycles if cycles > 0.0 && cycles <= 1e4 => Ok(cycles),
            _ => Err((figure.span(), format!("{field}.{name} must be above 0 and at most 10000"))),
        };
        let pipelined = Ok(1.0 / ports.count_ones() as f32);
        let throughput = row.throughput.as_ref().map_or(pipelined, |figure| cycles("throughput", figure))?;
        Ok(Timing { latency: cycles("latency", &row.latency)?, throughput, ports })
    }
}
