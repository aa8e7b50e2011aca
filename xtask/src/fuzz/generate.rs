//! Makes the shape of random programs: functions, their variables, and any graph of blocks.

use super::program::{
    Address, Base, Block, CENTER, Element, Exit, Function, INPUT_BYTES, Local, MEMORY_BYTES, Op, Program, Statement,
    Type, Var, ones,
};

/// Every target has the first three.
pub const CONVENTIONS: [&str; 6] = ["ccc", "fastcc", "coldcc", "tailcc", "preserve_mostcc", "preserve_nonecc"];
pub const MAX_VECTOR_BITS: u32 = 256;
pub const WORD: Type = Type { element: Element::Int(32), lanes: 0 };

pub struct Generator {
    pub random: fastrand::Rng,
    /// The few types that this program mostly computes with.
    pub palette: Vec<Type>,
    pub functions: Vec<Function>,
    pub function: Function,
    /// The variables that live throughout the function.
    pub pool: Vec<Var>,
    pub counters: Vec<Var>,
    /// Those of the block at hand.
    pub statements: Vec<Statement>,
    ids: usize,
}

/// Runs of edge bytes, so that what is loaded is often an edge value too.
pub fn inputs(random: &mut fastrand::Rng) -> Vec<Vec<u8>> {
    let mut input = |plain_share: u8| {
        let mut bytes = Vec::new();
        while bytes.len() < INPUT_BYTES {
            let (byte, length) = ([0, 0, 0xff, 0xff, 0x80, 0x7f, 1, 0x40][random.usize(..8)], random.usize(1..8));
            let run = if random.u8(..10) < plain_share { (random.u8(..), 1) } else { (byte, length) };
            bytes.extend(std::iter::repeat_n(run.0, run.1));
        }
        bytes[..INPUT_BYTES].to_vec()
    };
    vec![input(10), input(8), input(4)]
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        let (random, function) = (fastrand::Rng::with_seed(seed), Function::default());
        let (pool, counters, statements) = (Vec::new(), Vec::new(), Vec::new());
        Self { random, palette: Vec::new(), functions: Vec::new(), function, pool, counters, statements, ids: 0 }
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    pub fn one_in(&mut self, count: u32) -> bool {
        self.random.u32(..count) == 0
    }

    pub fn any_type(&mut self) -> Type {
        self.palette[self.random.usize(..self.palette.len())]
    }

    pub fn choose_palette(&mut self) {
        let (is_odd, has_floats, has_vectors) = (self.one_in(3), self.one_in(3), self.one_in(4));
        for _ in 0..self.random.u32(1..6) {
            let element = match self.one_in(2) {
                true if has_floats => Element::Float(self.pick(&[32, 64])),
                _ if is_odd => Element::Int(self.pick(&[1, 2, 3, 7, 9, 17, 24, 31, 33, 40, 48, 63, 65, 96, 127, 128])),
                _ => Element::Int(self.pick(&[1, 8, 8, 16, 16, 32, 32, 32, 64, 64, 64])),
            };
            let scalar = Type::scalar(element);
            let lanes = self.pick(&[1, 2, 2, 3, 4, 4, 5, 7, 8, 16]);
            let lanes = self.pick(&[lanes, lanes, 64 / scalar.bits(), 128 / scalar.bits()]).min(16);
            let lanes = if has_vectors && self.one_in(2) { lanes.min(MAX_VECTOR_BITS / scalar.bits()) } else { 0 };
            self.palette.push(Type { element, lanes });
        }
    }

    /// Adds its functions to those that there are.
    pub fn program(mut self) -> Program {
        for _ in 0..self.pick(&[0, 0, 1, 2]) {
            self.add_function(false);
        }
        self.add_function(true);
        Program { distance: self.pick(&[0, 1, 4, 8, 16, 32]), functions: self.functions }
    }

    pub fn variable(&mut self, ty: Type, lanes: Vec<u128>) -> Var {
        self.function.variables.push((ty, lanes));
        self.function.variables.len() - 1
    }

    pub fn number(&mut self, ty: Type, value: u128) -> Var {
        self.variable(ty, vec![value & ones(ty.bits()); ty.lanes.max(1) as usize])
    }

    pub fn constant(&mut self, ty: Type) -> Var {
        let same = self.one_in(2).then(|| ty.edge(&mut self.random));
        let lanes = (0..ty.lanes.max(1)).map(|_| same.unwrap_or_else(|| ty.edge(&mut self.random))).collect();
        self.variable(ty, lanes)
    }

    pub fn push(&mut self, op: Op, args: &[Var], results: &[Var]) {
        let (id, boasts) = (self.ids, !self.one_in(3));
        self.statements.push(Statement { id, op, args: args.to_vec(), results: results.to_vec(), boasts });
        self.ids += 1;
    }

    pub fn end_block(&mut self, exit: Exit) {
        self.function.blocks.push(Block { statements: std::mem::take(&mut self.statements), exit });
    }

    fn add_function(&mut self, is_root: bool) {
        self.function.convention = if is_root { 0 } else { self.random.usize(..60) };
        // A frame that is over-aligned or dynamic cannot always call, or belong to, a function that preserves nothing.
        let may_realign = self
            .functions
            .iter()
            .chain([&self.function])
            .all(|it| CONVENTIONS[it.convention % CONVENTIONS.len()] != "preserve_nonecc");
        self.function.local = match self.random.u32(..10) {
            0 | 1 if may_realign => Local::OverAligned,
            2 => Local::Far(self.pick(&[2048, 4096, 40_000, 70_000])),
            3 if may_realign => Local::Dynamic,
            4 if !is_root => Local::Passed,
            _ => Local::Plain,
        };
        (self.pool, self.counters) = (Vec::new(), Vec::new());
        for _ in 0..self.pick(&[1, 2, 3, 4, 6, 8, 14, 36]) {
            let ty = self.any_type();
            let variable = self.constant(ty);
            if !is_root && !self.one_in(4) {
                let is_narrow = ty.lanes == 0 && ty.bits() < 64 && !ty.is_float();
                let attribute = if is_narrow { self.pick(&["", "zeroext ", "signext "]) } else { "" };
                self.function.params.push((variable, attribute));
            } else if !self.one_in(6) {
                self.load(variable);
            }
            self.pool.push(variable);
        }
        self.add_blocks();
        if is_root {
            self.store_pool();
        } else {
            self.choose_results();
        }
        self.end_block(Exit::Return);
        self.functions.push(std::mem::take(&mut self.function));
    }

    fn choose_results(&mut self) {
        match self.functions.len().checked_sub(1).filter(|&last| self.functions[last].intrinsic.is_none()) {
            Some(callee) if self.one_in(2) => {
                if self.one_in(2) {
                    self.function.convention = self.functions[callee].convention;
                }
                self.function.results = self.call(callee);
            }
            _ => self.function.results = self.pool.iter().copied().take(self.random.usize(..5)).collect(),
        }
    }

    fn store_pool(&mut self) {
        let (mut offset, zero) = (INPUT_BYTES - CENTER, self.number(WORD, 0));
        for variable in self.pool.clone() {
            let value = self.storable(variable);
            let bytes = self.function.ty(value).total_bits() as usize / 8;
            offset = offset.next_multiple_of(bytes.next_power_of_two().min(16));
            if CENTER + offset + bytes <= MEMORY_BYTES {
                self.push(Op::Store(Address { base: Base::Global, scale: 1, offset }), &[zero, value], &[]);
            }
            offset += bytes;
        }
    }

    /// All but the last. Edges go anywhere forward, so loops often have several entries. Only a counter's test goes
    /// back.
    fn add_blocks(&mut self) {
        let last = self.pick(&[1, 1, 2, 3, 4, 6, 9, 14]);
        let latches: Vec<bool> = (0..last).map(|block| block > 0 && self.one_in(3)).collect();
        for _ in latches.iter().filter(|&&is_latch| is_latch) {
            let (ty, start) =
                (WORD.int(self.pick(&[8, 16, 32, 32, 32, 64, 64, 64])), self.pick(&[0, 0, 0, 1, 5, -3i128]));
            let counter = self.number(ty, start as u128);
            self.counters.push(counter);
        }
        let mut counters = self.counters.clone().into_iter();
        let mut finished: Option<Var> = None;
        for (block, is_latch) in latches.into_iter().enumerate() {
            if let Some(counter) = finished.take().filter(|_| !self.one_in(8)) {
                let (ty, start) = self.function.variables[counter].clone();
                let start = self.variable(ty, start);
                self.push(Op::Move, &[start], &[counter]);
            }
            for _ in 0..self.pick(&[0, 1, 1, 2, 3, 6]) {
                self.statement();
            }
            finished = is_latch.then(|| counters.next()).flatten();
            let exit = match finished {
                Some(counter) => self.latch(block, counter),
                None => self.forward_exit(block, last),
            };
            self.end_block(exit);
        }
    }

    fn latch(&mut self, block: usize, counter: Var) -> Exit {
        let (ty, start) = (self.function.ty(counter), self.function.variables[counter].1[0]);
        let (step, trips) = (self.pick(&[1, 1, 1, 2, 3, -1, -1, -2i128]), self.random.i128(1..5));
        let (stride, mut limit) =
            (self.number(ty, step as u128), self.number(ty, start.wrapping_add_signed(step * trips)));
        let mut predicate =
            if step > 0 { self.pick(&["slt", "sle", "ult", "ne"]) } else { self.pick(&["sgt", "sge", "ne"]) };
        if step > 0 && self.one_in(2) {
            let (unknown, mask) = (self.value(ty, 0), self.number(ty, 7));
            limit = self.temporary(Op::Binary("and"), &[unknown, mask], ty);
            predicate = self.pick(&["slt", "ult"]);
        }
        self.push(Op::Binary("add"), &[counter, stride], &[counter]);
        let goes_on = self.temporary(Op::Compare(predicate), &[counter, limit], ty.int(1));
        Exit::Branch(goes_on, [self.random.usize(block.saturating_sub(4).max(1)..=block), block + 1])
    }

    fn forward_exit(&mut self, block: usize, last: usize) -> Exit {
        let later = block + 1..=last.min(block + 4);
        match self.random.u32(..8) {
            0 => Exit::Jump(block + 1),
            1 if block + 2 <= last => Exit::Jump(block + 2),
            2 => {
                let ty = self.any_int();
                let (value, mask, bias) =
                    (self.value(ty, 1), self.pick(&[7, 15, 0x83, u128::MAX]), self.pick(&[0, 0, 1, 5]));
                let mask = self.number(ty, mask);
                let value = self.temporary(Op::Binary("and"), &[value, mask], ty);
                let mut cases = std::collections::BTreeMap::new();
                for _ in 0..self.random.u32(..16) {
                    let case = if self.one_in(5) {
                        ty.edge(&mut self.random)
                    } else {
                        self.random.u128(..14).wrapping_sub(bias)
                    };
                    cases.insert(case & ones(ty.bits()), self.random.usize(later.clone()));
                }
                Exit::Switch(value, cases.into_iter().collect(), block + 1)
            }
            _ => {
                let (condition, mut targets) = (self.value(WORD.int(1), 2), [block + 1, self.random.usize(later)]);
                self.random.shuffle(&mut targets);
                Exit::Branch(condition, targets)
            }
        }
    }
}
