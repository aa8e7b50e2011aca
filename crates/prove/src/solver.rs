//! Talks to `z3`.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use rustc_hash::FxHashMap;
use tenonc_ir::{Error, Result};
use tenonc_sim::Value;

use crate::smt::Query;

/// Each tactic has a budget in the solver's own count of its work, about a second's. Unlike time, that gives the same
/// verdicts on every machine. The second skips the rewriting of words, which obscures shifts of several registers.
const TACTICS: [(&str, u32); 2] = [("qfbv", 1_500_000), ("(then simplify bit-blast aig sat)", 3_000_000)];

/// To whether a term can be true.
#[derive(Clone, PartialEq)]
pub enum Answer {
    Never,
    /// The value of each unknown.
    When(Vec<Value>),
    GaveUp,
}

pub struct Solver {
    process: Child,
    answers: BufReader<ChildStdout>,
    /// The members of a family often ask the same.
    remembered: FxHashMap<String, Answer>,
}

impl Solver {
    pub fn start() -> Result<Self> {
        let started = Command::new("z3").args(["-in", "-smt2"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut process = started.map_err(|error| {
            Error::new(format!("proofs need the solver `z3`, which cannot be run: {error}"))
                .with_help("install it, on Debian or Ubuntu with `sudo apt-get install z3`")
        })?;
        let answers = BufReader::new(process.stdout.take().expect("it is piped"));
        Ok(Self { process, answers, remembered: FxHashMap::default() })
    }

    pub fn ask(&mut self, query: Query) -> Result<Answer> {
        if let Some(answer) = self.remembered.get(&query.text) {
            return Ok(answer.clone());
        }
        let answer = self.converse(&query);
        let answer = answer.map_err(|error| Error::new(format!("the solver `z3` failed: {error}")))?;
        if !matches!(answer, Answer::When(_)) {
            self.remembered.insert(query.text, answer.clone());
        }
        Ok(answer)
    }

    fn converse(&mut self, query: &Query) -> io::Result<Answer> {
        self.send(&format!("(push){}", query.text))?;
        let mut answer = Answer::GaveUp;
        for (tactic, budget) in TACTICS {
            let check = format!("(set-option :rlimit {budget})(check-sat-using {tactic})(set-option :rlimit 0)");
            answer = match &*self.exchange(&check)? {
                "unknown" => continue,
                "unsat" => Answer::Never,
                "sat" => Answer::When(self.model(query)?),
                other => return Err(io::Error::other(other)),
            };
            break;
        }
        self.send("(pop)")?;
        Ok(answer)
    }

    fn model(&mut self, query: &Query) -> io::Result<Vec<Value>> {
        let mut values = vec![Value::default(); query.unknowns.iter().map(|unknown| unknown.0 + 1).max().unwrap_or(0)];
        for (number, name) in &query.unknowns {
            let literal = self.exchange(&format!("(eval {name} :completion true)"))?;
            values[*number] = parse(&literal).ok_or_else(|| io::Error::other(literal))?;
        }
        Ok(values)
    }

    fn send(&mut self, commands: &str) -> io::Result<()> {
        self.process.stdin.as_mut().expect("it is piped").write_all(format!("{commands}\n").as_bytes())
    }

    fn exchange(&mut self, commands: &str) -> io::Result<String> {
        self.send(commands)?;
        let line = (&mut self.answers).lines().next();
        line.unwrap_or_else(|| Err(io::ErrorKind::UnexpectedEof.into()))
    }
}

impl Drop for Solver {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).ok();
    }
}

/// `#x1f` or `#b101`.
fn parse(literal: &str) -> Option<Value> {
    let (digits, bits) = literal.strip_prefix("#x").zip(Some(4)).or(literal.strip_prefix("#b").zip(Some(1)))?;
    let mut value = Value::default();
    for (position, digit) in digits.chars().rev().enumerate() {
        *value.0.get_mut(position * bits / 64)? |= u64::from(digit.to_digit(16)?) << (position * bits % 64);
    }
    Some(value)
}
