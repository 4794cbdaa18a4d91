//! How many cycles a bag of independent micro-operations takes.

use smallvec::SmallVec;

use crate::{Model, Timing};

/// The demand that micro-operations put on a core's ports and on its issue width.
#[derive(Clone, Debug, Default)]
pub struct Pressure {
    micro_ops: f32,
    /// Busy cycles, for each set of ports that could share them.
    demand: SmallVec<[(u32, f32); 8]>,
}

impl Pressure {
    /// Adds `count` micro-operations.
    pub fn add(&mut self, timing: Timing, count: f32) {
        self.micro_ops += count;
        self.add_demand(timing.ports, timing.occupancy() * count);
    }

    /// Adds `count` micro-operations that issue as part of others, as a load within an addition does.
    pub fn add_fused(&mut self, timing: Timing, count: f32) {
        self.add_demand(timing.ports, timing.occupancy() * count);
    }

    /// Adds `count` times the micro-operations of `other`.
    pub fn add_all(&mut self, other: &Pressure, count: f32) {
        self.micro_ops += other.micro_ops * count;
        other.demand.iter().for_each(|&(ports, cycles)| self.add_demand(ports, cycles * count));
    }

    fn add_demand(&mut self, ports: u32, cycles: f32) {
        match self.demand.iter_mut().find(|(known, _)| *known == ports) {
            Some((_, total)) => *total += cycles,
            None => self.demand.push((ports, cycles)),
        }
    }

    /// How many micro-operations there are.
    pub fn micro_ops(&self) -> f32 {
        self.micro_ops
    }

    /// The cycles that they need at least: the most that any group of ports, or the issue width, asks for.
    ///
    /// Work that only a group of ports can do is spread over that group at best. The tightest group
    /// is a union of the micro-operations' port sets, and on real cores one of at most two.
    pub fn cycles(&self, model: &Model) -> f32 {
        let sets = || self.demand.iter().map(|&(ports, _)| ports);
        let groups = sets().enumerate().flat_map(|(index, a)| sets().skip(index).map(move |b| a | b));
        let load = |group: u32| {
            let confined = self.demand.iter().filter(|(ports, _)| ports & !group == 0);
            confined.map(|(_, cycles)| cycles).sum::<f32>() / group.count_ones() as f32
        };
        groups.map(load).fold(self.micro_ops / model.core.issue_width as f32, f32::max)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Arch;

    #[test]
    fn overlapping_port_sets_share_their_work() {
        let model = Model::generic(Arch::X86_64);
        let on = |ports| Timing { latency: 1.0, throughput: 0.5, ports };
        let mut pressure = Pressure::default();
        pressure.add(on(0b011), 6.0);
        assert_eq!(pressure.cycles(&model), 3.0);
        pressure.add(on(0b110), 6.0);
        assert_eq!(pressure.cycles(&model), 4.0);
    }
}
