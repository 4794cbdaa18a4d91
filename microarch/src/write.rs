//! Changes a model's figures, and writes it as a model file.

use std::fmt::Write;

use hemi_ir::Type;

use crate::{Caches, Class, Core, Fusion, Model, Timing};

impl Model {
    /// Sets the timing of a class on one lane type or exact vector type. `None` stands for every type
    /// that has no timing of its own.
    pub fn set_timing(&mut self, class: Class, ty: Option<Type>, timing: Timing) {
        let timings = &mut self.timings[class as usize];
        match ty {
            Some(ty) => {
                timings.by_type.retain(|&(known, _)| known != ty);
                timings.by_type.push((ty, timing));
                timings.by_type.sort_by_key(|(ty, _)| ty.to_string());
            }
            None => timings.any = timing,
        }
    }

    /// The text of a model file that [`Model::parse`] reads as this model.
    pub fn to_file(&self) -> String {
        let Core {
            issue_width,
            reorder_buffer,
            mispredict_penalty,
            fetch_alignment,
            slow_edge_branches,
            threads,
            vector_bits,
            datapath_bits,
            full_rate_bits,
            fusion,
            ports,
            passes_off,
        } = &self.core;
        let Caches { line, l1, l2, l3, memory_latency, prefetched_stride } = self.caches;
        let (name, source, arch) = (quoted(&self.name), quoted(&self.source), self.arch);
        let features = list(self.features.iter().map(|feature| feature.name()));
        let fusion = list(fusion.iter().map(|pair| match pair {
            Fusion::CompareBranch => "compare_branch",
            Fusion::ArithmeticBranch => "arithmetic_branch",
            Fusion::ShiftAdd => "shift_add",
            Fusion::AddressHalves => "address_halves",
        }));
        let (all_ports, passes_off) = (list(ports), list(passes_off));
        let widths = [("datapath_bits", datapath_bits), ("full_rate_bits", full_rate_bits)];
        let widths = widths
            .map(|(field, bits)| bits.map(|bits| format!("{field} = {bits}\n")).unwrap_or_default())
            .concat();
        let mut file = format!(
            "name = {name}\nsource = {source}\narch = \"{arch}\"\nfeatures = {features}\n\n\
             [core]\nissue_width = {issue_width}\nreorder_buffer = {reorder_buffer}\n\
             mispredict_penalty = {mispredict_penalty}\nfetch_alignment = {fetch_alignment}\n\
             slow_edge_branches = {slow_edge_branches}\nthreads = {threads}\n\
             vector_bits = {vector_bits}\n{widths}fusion = {fusion}\nports = {all_ports}\npasses_off = {passes_off}\n\n\
             [caches]\nline = {line}\nl1 = {l1}\nl2 = {l2}\nl3 = {l3}\nmemory_latency = {memory_latency}\n\
             prefetched_stride = {prefetched_stride}\n\n[timings]\n"
        );
        for (class, timings) in Class::ALL.iter().zip(&self.timings) {
            let typed = timings.by_type.iter().map(|&(ty, timing)| (format!("-{ty}"), timing));
            let widths = timings.by_width.iter().map(|&(bits, timing)| (format!("-{bits}"), timing));
            let vector = timings.vector.map(|timing| ("-vector".to_owned(), timing));
            for (suffix, Timing { latency, throughput, ports: set }) in
                [(String::new(), timings.any)].into_iter().chain(vector).chain(widths).chain(typed)
            {
                let ports = list(
                    ports.iter().enumerate().filter(|(index, _)| set >> index & 1 != 0).map(|(_, port)| port),
                );
                _ = writeln!(
                    file,
                    "{}{suffix} = {{ latency = {latency}, throughput = {throughput}, ports = {ports} }}",
                    class.name()
                );
            }
        }
        file
    }
}

fn quoted(text: &str) -> String {
    let escape = |character: char| match character {
        _ if character.is_control() || "\"\\".contains(character) => {
            format!("\\u{:04x}", u32::from(character))
        }
        _ => character.to_string(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

fn list(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    format!("[{}]", items.into_iter().map(|item| quoted(item.as_ref())).collect::<Vec<_>>().join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_model_survives_its_file() {
        for mut model in Model::names().filter_map(Model::named) {
            model.source.push_str("\n\"odd\" \\ text");
            model.set_timing(
                Class::Shuffle,
                Some(Type::F16.with_lanes(8)),
                Timing { latency: 2.5, throughput: 0.33, ports: 1 },
            );
            assert_eq!(Model::parse("copy", &model.to_file()).as_ref(), Ok(&model));
        }
    }

    #[test]
    fn a_row_for_a_width_yields_to_an_exact_one_and_is_inherited() {
        let model = Model::named("skylake-avx512").unwrap();
        let throughput = |class, lane: Type, lanes| model.timing(class, lane.with_lanes(lanes)).throughput;
        assert_eq!([8, 16].map(|lanes| throughput(Class::VectorShift, Type::I32, lanes)), [0.5, 1.0]);
        assert_eq!(
            [(Type::I16, 32), (Type::I32, 16)].map(|(ty, n)| throughput(Class::VectorMul, ty, n)),
            [0.5, 1.0]
        );
        let ports = |class| model.timing(class, Type::F32.with_lanes(16)).ports;
        assert_eq!(ports(Class::FloatFma), ports(Class::VectorAlu));
    }

    #[test]
    fn a_malformed_file_is_refused_with_its_line_and_field() {
        let file = Model::named("haswell").unwrap().to_file();
        for (start, replacement, complaint) in [
            ("arch", "arch = \"z80\"", "z80"),
            ("features", "features = [\"neon\"]", "features: x86_64 has no feature `neon`"),
            ("issue_width", "issue_width = 0", "core.issue_width"),
            ("issue_width", "issue_width = \"four\"", "core.issue_width"),
            ("issue_width", "isue_width = 4", "isue_width"),
            ("fetch_alignment", "fetch_alignment = 24", "core.fetch_alignment"),
            ("fetch_alignment", "fetch_alignment = 1073741824", "core.fetch_alignment"),
            ("vector_bits", "vector_bits = 100", "core.vector_bits"),
            ("threads", "datapath_bits = 0", "core.datapath_bits"),
            ("threads", "full_rate_bits = 200", "core.full_rate_bits"),
            ("line", "line = 48", "caches.line"),
            ("l2", "l2 = -1", "caches.l2"),
            ("l2", "l2 = ", "caches.l2"),
            ("load", "lode = { latency = 4, ports = [\"p2\"] }", "timings.lode"),
            ("load", "load = { latency = nan, ports = [\"p2\"] }", "timings.load.latency"),
            ("load", "load = { latency = 4, ports = [\"p9\"] }", "timings.load.ports"),
            ("load", "load = { ports = [\"p2\"] }", "latency"),
            ("call", "call-f7 = { latency = 4, ports = [\"p2\"] }", "no type `f7`"),
        ] {
            let mut lines: Vec<&str> = file.lines().collect();
            let index = lines.iter().position(|line| line.starts_with(&format!("{start} ="))).unwrap();
            lines[index] = replacement;
            let error = Model::parse("cpu.toml", &lines.join("\r\n")).unwrap_err();
            assert!(
                error.line as usize == index + 1 && error.message.contains(complaint),
                "{replacement}: {error}"
            );
        }
    }
}
