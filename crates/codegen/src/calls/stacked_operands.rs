//! The operands of inline assembly that are on a stack of registers, such as x87's.
//!
//! The stack is empty between our own instructions. So inputs are pushed just before the assembly, and all that it
//! leaves is popped just after: its outputs, and below them the inputs that it has not consumed.

use tenonc_ir::{Result, Type, Value};
use tenonc_mir::VReg;

use super::constraints::{AsmConstraint, Code};
use crate::select::Site;

/// Each operand has its depth, from 0 for the top.
#[derive(Default)]
pub(super) struct Stacked {
    inputs: Vec<(usize, Value)>,
    /// With the number of its constraint.
    outputs: Vec<(usize, usize, Option<VReg>)>,
    clobbered: Vec<usize>,
}

impl Stacked {
    /// The depth that a constraint asks for, if it is about the stack.
    pub fn depth(&self, site: &Site<'_>, constraint: &AsmConstraint<'_>) -> Option<usize> {
        match constraint.codes[..] {
            [Code::Named(name)] => site.context.abi.depth_in_register_stack(name),
            [Code::Tied(number)] => self.outputs.iter().find(|output| output.1 == number).map(|output| output.0),
            _ => None,
        }
    }

    pub fn add_input(&mut self, depth: usize, value: Value) {
        self.inputs.push((depth, value));
    }

    pub fn add_output(&mut self, depth: usize, number: usize, result: Option<VReg>) {
        self.outputs.push((depth, number, result));
    }

    pub fn clobber(&mut self, depth: usize) {
        self.clobbered.push(depth);
    }

    pub fn is_empty(&self) -> bool {
        self.inputs.is_empty() && self.outputs.is_empty()
    }

    pub fn push(&mut self, site: &mut Site<'_>) -> Result<()> {
        self.inputs.sort_by_key(|input| input.0);
        self.outputs.sort_by_key(|output| output.0);
        let is_dense = self.inputs.iter().map(|it| it.0).eq(0..self.inputs.len())
            && self.outputs.iter().map(|it| it.0).eq(0..self.outputs.len());
        if !is_dense {
            return Err(site.error("the operands of inline assembly must fill the register stack from its top"));
        }
        // All are computed first, since computing one may use the stack.
        let inputs: Result<Vec<(_, Type)>> =
            self.inputs.iter().map(|&(_, value)| Ok((site.input(value)?, site.ir.ty(value)))).collect();
        inputs?.into_iter().rev().try_for_each(|(value, ty)| site.context.abi.push_on_register_stack(site, value, ty))
    }

    pub fn pop(&self, site: &mut Site<'_>) -> Result<()> {
        let left = self.inputs.iter().filter(|input| !self.clobbered.contains(&input.0)).map(|_| None);
        let mut all = self.outputs.iter().map(|output| output.2).chain(left);
        all.try_for_each(|result| site.context.abi.pop_from_register_stack(site, result))
    }
}
