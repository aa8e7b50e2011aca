//! Estimates how many registers are taken, by counting each value from its definition to its last use in block order.

use smallvec::SmallVec;
use tenonc_ir::{Block, Table};
use tenonc_isa::{ClassId, Isa};
use tenonc_mir::{Function, Inst, VReg};

/// A count for each file of registers. Classes that overlap are one file, and files beyond these go uncounted.
pub(super) type Counts = [i32; 4];

#[derive(Default)]
pub(super) struct Pressure {
    /// Each class's file, and how many units of it a value takes.
    weights: Table<ClassId, (usize, i32)>,
    /// The registers that can be used without saving them.
    pub free: Counts,
    pub live: Counts,
    uses_left: Table<VReg, u32>,
}

impl Pressure {
    pub fn begin(&mut self, isa: &Isa, function: &Function) {
        let mut files = SmallVec::<[_; 4]>::new();
        self.weights.clear();
        for class in isa.classes.values() {
            let file = files.iter().position(|&units| class.allocatable.overlaps(units)).unwrap_or_else(|| {
                files.push(class.allocatable);
                files.len() - 1
            });
            let weight = isa.registers[class.registers[0]].units.len() as i32;
            self.weights.push(if file < self.free.len() { (file, weight) } else { (0, 0) });
        }
        let taken = function.frame.preserved | function.frame.reserved;
        self.free.iter_mut().zip(files).for_each(|(free, units)| *free = (units & !taken).len() as i32);
        self.live = Counts::default();
        self.uses_left.reset(function.vregs.len(), 0);
        for block in function.blocks.keys() {
            for inst in &function.blocks[block].insts {
                for_each_value(function, inst, |vreg, is_written| self.uses_left[vreg] += u32::from(!is_written));
            }
            passed_on(function, block).for_each(|vreg| self.uses_left[vreg] += 1);
        }
    }

    pub fn enter(&mut self, function: &Function, block: Block) {
        function.params(block).iter().for_each(|&param| self.step(function, param, true));
    }

    pub fn leave(&mut self, function: &Function, block: Block) {
        passed_on(function, block).for_each(|vreg| self.step(function, vreg, false));
    }

    #[inline]
    pub fn issue(&mut self, function: &Function, inst: &Inst) {
        for_each_value(function, inst, |vreg, is_written| self.step(function, vreg, is_written));
    }

    /// Undoes [`Self::issue`], the latest first.
    #[inline]
    pub fn retract(&mut self, function: &Function, inst: &Inst) {
        for_each_value(function, inst, |vreg, is_written| {
            let (file, weight) = self.weights[function.vregs[vreg].class];
            let uses = &mut self.uses_left[vreg];
            match is_written {
                true => self.live[file] -= weight * i32::from(*uses != 0),
                false => {
                    self.live[file] += weight * i32::from(*uses == 0);
                    *uses += 1;
                }
            }
        });
    }

    #[inline]
    fn step(&mut self, function: &Function, vreg: VReg, is_written: bool) {
        let (file, weight) = self.weights[function.vregs[vreg].class];
        let uses = &mut self.uses_left[vreg];
        match is_written {
            true => self.live[file] += weight * i32::from(*uses != 0),
            false => {
                *uses -= 1;
                self.live[file] -= weight * i32::from(*uses == 0);
            }
        }
    }
}

#[inline]
fn for_each_value(function: &Function, inst: &Inst, mut visit: impl FnMut(VReg, bool)) {
    for operand in function.operands(inst) {
        operand.for_each_reg(|reg, is_written| reg.as_virtual().into_iter().for_each(|vreg| visit(vreg, is_written)));
    }
}

fn passed_on(function: &Function, block: Block) -> impl Iterator<Item = VReg> {
    let args = function.edges(block).iter().flat_map(|edge| function.edge_args(edge)).copied();
    args.filter(|&arg| !arg.is_none() && function.vregs[arg].unplaced.is_none())
}
