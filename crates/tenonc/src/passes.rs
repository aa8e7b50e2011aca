//! Runs a user's own passes, so that their mistakes are errors with the pass's name.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use tenonc_codegen::coverage::Coverage;
use tenonc_codegen::pipeline::Hooks;
use tenonc_ir::{Aggregate, Module, Result, Table, Type, Value};
use tenonc_isa::Isa;

use crate::blame::panic_message;
use crate::module::declaration;
use crate::{Error, Options, ir, mir};

type IrPass = dyn Fn(&mut ir::Function<'_>) -> Result<(), Error> + Send + Sync;
type MachinePass = dyn Fn(&mut mir::Function<'_>) -> Result<(), Error> + Send + Sync;

#[derive(Clone, Default)]
pub(crate) struct Passes {
    ir: Vec<(String, Arc<IrPass>)>,
    machine: Vec<(String, mir::Point, Arc<MachinePass>)>,
}

impl Options {
    /// Runs `pass` on each function as it is read, after the passes added before it. `name` stands for it in messages.
    ///
    /// Functions are compiled on several threads, in no fixed order. The output is the same for any number of
    /// threads as long as what the pass does to a function depends on that function alone.
    ///
    /// ```
    /// let mut options = tenonc::Options::default();
    /// options.add_ir_pass("no-division", |function| {
    ///     let mut all = function.blocks().into_iter().flat_map(|block| function.instructions(block));
    ///     match all.any(|value| function.op(value) == tenonc::ir::Op::UDiv) {
    ///         true => Err(tenonc::Error::new("it divides")),
    ///         false => Ok(()),
    ///     }
    /// });
    /// let source = "define i32 @f(i32 %a, i32 %b) { %c = udiv i32 %a, %b ret i32 %c }";
    /// let outcome = tenonc::compile("f.ll", source.into(), &options, &mut std::io::stderr());
    /// assert!(outcome.is_err_and(|error| error.to_string().contains("it divides")));
    /// # Ok::<(), tenonc::Error>(())
    /// ```
    pub fn add_ir_pass(
        &mut self,
        name: &str,
        pass: impl Fn(&mut ir::Function<'_>) -> Result<(), Error> + Send + Sync + 'static,
    ) {
        self.passes.ir.push((name.to_owned(), Arc::new(pass)));
    }

    /// Runs `pass` on each function's machine code at `point`. Otherwise it is like [`Self::add_ir_pass`].
    ///
    /// ```
    /// # let mut options = tenonc::Options::default();
    /// # options.triple = Some("x86_64-linux-gnu".to_owned());
    /// options.add_machine_pass("pad", tenonc::mir::Point::AfterFraming, |function| {
    ///     let first = function.instructions().next().map(|instruction| instruction.position());
    ///     first.map_or(Ok(()), |first| function.insert_before(first, "nop", &[], &[]))
    /// });
    /// let output = tenonc::compile("f.ll", "define void @f() { ret void }".into(), &options, &mut std::io::stderr())?;
    /// assert!(String::from_utf8_lossy(output.bytes()).contains("nop"));
    /// # Ok::<(), tenonc::Error>(())
    /// ```
    pub fn add_machine_pass(
        &mut self,
        name: &str,
        point: mir::Point,
        pass: impl Fn(&mut mir::Function<'_>) -> Result<(), Error> + Send + Sync + 'static,
    ) {
        self.passes.machine.push((name.to_owned(), point, Arc::new(pass)));
    }
}

impl Passes {
    pub fn wants_names(&self) -> bool {
        !self.ir.is_empty()
    }

    /// Threads share the module, so whatever a pass might call must be in it beforehand.
    pub fn declare_intrinsics(&self, isa: &Isa, module: &mut Module) -> Result<()> {
        for intrinsic in isa.intrinsics.iter().filter(|_| !self.ir.is_empty()) {
            let result = match intrinsic.results[..] {
                [] => Type::VOID,
                [only] => only,
                _ => module.types.intern(Aggregate::Struct { fields: intrinsic.results.to_vec(), packed: false })?,
            };
            // The module's own declaration will do.
            module.add_symbol(declaration(&intrinsic.name, &intrinsic.params, result)).ok();
        }
        Ok(())
    }
}

impl fmt::Debug for Passes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list()
            .entries(self.ir.iter().map(|pass| &pass.0))
            .entries(self.machine.iter().map(|pass| &pass.0))
            .finish()
    }
}

/// The passes at work on one function.
pub(crate) struct UserPasses<'a> {
    pub passes: &'a Passes,
    pub isa: &'a Isa,
    pub module: &'a Module,
    pub coverage: &'a Coverage<'a>,
    pub lines: Table<Value, u32>,
}

/// What a machine pass knows besides the function.
#[derive(Clone, Copy)]
pub(crate) struct Surroundings<'a> {
    /// The source lines of the function as read.
    pub lines: &'a Table<Value, u32>,
    pub isa: &'a Isa,
    pub module: &'a Module,
    pub coverage: &'a Coverage<'a>,
}

impl Hooks for UserPasses<'_> {
    fn after_reading(&mut self, function: &mut tenonc_ir::Function) -> Result<()> {
        if !self.passes.machine.is_empty() {
            self.lines.clone_from(&function.source.lines);
        }
        for (name, pass) in &self.passes.ir {
            guard(name, || ir::Function::edit(self.module, function, &**pass))?;
        }
        Ok(())
    }

    fn after_pass(&mut self, finished: &'static str, function: &mut tenonc_mir::Function) -> Result<()> {
        for (name, _, pass) in self.passes.machine.iter().filter(|pass| pass.1.follows() == finished) {
            let context =
                Surroundings { lines: &self.lines, isa: self.isa, module: self.module, coverage: self.coverage };
            guard(name, || mir::Function::edit(context, function, &**pass))?;
        }
        Ok(())
    }
}

fn guard(name: &str, run: impl FnOnce() -> Result<()>) -> Result<()> {
    let panicked = |payload: Box<_>| Err(tenonc_ir::Error::new(format!("a panic: {}", panic_message(&*payload))));
    let outcome = catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(panicked);
    outcome.map_err(|error| error.with_place(format!("in the pass `{name}`")))
}
