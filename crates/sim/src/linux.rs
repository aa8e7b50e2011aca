//! As much of Linux as a freestanding program needs: a stack with its arguments, and a few system calls.

use std::io::{Read, Write};

use tenonc_ir::{Error, Result};
use tenonc_isa::{Isa, SystemCall};

use crate::link::routines::{Routine, read_bytes, read_string};
use crate::memory::PAGE;
use crate::{Image, Memory, Refusal, Region};

const STACK_BYTES: u64 = 8 << 20;
/// Reading and writing may do less than they are asked, so no buffer is larger.
const MOST_TRANSFERRED: u64 = 1 << 24;

const EIO: u64 = 5;
const EBADF: u64 = 9;
const ENOMEM: u64 = 12;
const EFAULT: u64 = 14;
const EINVAL: u64 = 22;
const PROT_WRITE: u64 = 2;
const PROT_EXEC: u64 = 4;
const MAP_FIXED: u64 = 0x10;
const MAP_ANONYMOUS: u64 = 0x20;

/// A program's standard files.
pub struct Streams<'a> {
    pub input: &'a mut dyn Read,
    pub output: &'a mut dyn Write,
    pub errors: &'a mut dyn Write,
}

pub(crate) enum Answer {
    Value(u64),
    Exit(u8),
    Fault(String),
    Unknown,
}

pub(crate) struct Process<'a> {
    isa: &'a Isa,
    pub streams: Streams<'a>,
    heap: std::ops::Range<u64>,
    stack_top: u64,
}

impl<'a> Process<'a> {
    pub fn new(isa: &'a Isa, image: &Image, streams: Streams<'a>) -> Self {
        let end = image.segments.iter().map(|segment| segment.region.addresses.end).max().unwrap_or(0);
        let heap = end.div_ceil(PAGE).saturating_mul(PAGE);
        Self { isa, streams, heap: heap..heap, stack_top: (1 << isa.pointer.bits().clamp(16, 47)) - PAGE }
    }

    fn stack_bytes(&self) -> u64 {
        STACK_BYTES.min(self.stack_top / 8 / PAGE * PAGE)
    }

    /// Makes the stack, and returns the first stack pointer.
    pub fn start(&self, memory: &mut Memory, arguments: &[Vec<u8>], is_big_endian: bool) -> Result<u64> {
        let addresses = self.stack_top - self.stack_bytes()..self.stack_top;
        if memory.overlap(&addresses).is_some() {
            return Err(Error::new(format!("the program lies where its stack belongs, below {:#x}", addresses.end)));
        }
        memory.map(Region { addresses, is_writable: true, is_executable: false });
        let mut top = self.stack_top;
        let mut push = |bytes: &[u8], align: u64| {
            top = top.saturating_sub(bytes.len() as u64) / align * align;
            memory.write(top, bytes).map(|()| top).map_err(|_| Error::new("the arguments do not fit the stack"))
        };
        let mut words = vec![arguments.len() as u64];
        for argument in arguments {
            words.push(push(&[argument, &[0][..]].concat(), 1)?);
        }
        // The ends of the arguments, the environment and the auxiliary vector.
        words.extend([0; 4]);
        let size = self.isa.pointer.bytes().min(8) as usize;
        let spell = |word: u64| match is_big_endian {
            true => word.to_be_bytes()[8 - size..].to_vec(),
            false => word.to_le_bytes()[..size].to_vec(),
        };
        let count = push(&words.into_iter().flat_map(spell).collect::<Vec<u8>>(), 16)?;
        Ok(count.wrapping_sub(self.isa.simulation.stack_gap.into()))
    }

    pub fn call(&mut self, memory: &mut Memory, [number, a, b, c, d, ..]: [u64; 7]) -> Answer {
        if let Some(routine) = Routine::numbered(number) {
            return self
                .routine(memory, routine, [a, b, c])
                .unwrap_or_else(|refusal| Answer::Fault(refusal.to_string()));
        }
        let result = match self.isa.simulation.system_call(number) {
            None => return Answer::Unknown,
            Some(SystemCall::Exit | SystemCall::ExitGroup) => return Answer::Exit(a as u8),
            Some(SystemCall::Read) => self.read(memory, a as u32, b, c),
            Some(SystemCall::Write) => self.write(memory, a as u32, b, c),
            Some(SystemCall::Brk) => Ok(self.move_break(memory, a)),
            Some(SystemCall::Mmap) => self.map(memory, a, b, c, d),
            Some(SystemCall::Munmap) => pages(a, b).map(|pages| memory.unmap(pages)).map(|()| 0),
        };
        Answer::Value(result.unwrap_or_else(u64::wrapping_neg))
    }

    fn routine(&mut self, memory: &mut Memory, routine: Routine, [a, b, c]: [u64; 3]) -> Result<Answer, Refusal> {
        const FAILED: u64 = u64::MAX;
        let mut print = |bytes: &[u8]| self.streams.output.write_all(bytes).and_then(|()| self.streams.output.flush());
        Ok(Answer::Value(match routine {
            Routine::Exit => return Ok(Answer::Exit(a as u8)),
            Routine::Abort => return Ok(Answer::Fault("the program called `abort`".to_owned())),
            Routine::Read => self.read(memory, a as u32, b, c).unwrap_or(FAILED),
            Routine::Write => self.write(memory, a as u32, b, c).unwrap_or(FAILED),
            Routine::PutChar => print(&[a as u8]).map_or(FAILED, |()| a & 0xff),
            Routine::PutString => print(&[read_string(memory, a)?, vec![b'\n']].concat()).map_or(FAILED, |()| 0),
            Routine::Copy | Routine::Fill => {
                let mut bytes = read_bytes(memory, if routine == Routine::Copy { b } else { a }, c)?;
                if routine == Routine::Fill {
                    bytes.fill(b as u8);
                }
                memory.write(a, &bytes).map(|()| a)?
            }
            Routine::Compare => read_bytes(memory, a, c)?.cmp(&read_bytes(memory, b, c)?) as i64 as u64,
            Routine::Length => read_string(memory, a)?.len() as u64,
        }))
    }

    fn read(&mut self, memory: &mut Memory, file: u32, address: u64, count: u64) -> Result<u64, u64> {
        if file != 0 {
            return Err(EBADF);
        }
        let mut bytes = vec![0; count.min(MOST_TRANSFERRED) as usize];
        let count = self.streams.input.read(&mut bytes).map_err(|_| EIO)?;
        memory.write(address, &bytes[..count]).map_err(|_| EFAULT)?;
        Ok(count as u64)
    }

    fn write(&mut self, memory: &mut Memory, file: u32, address: u64, count: u64) -> Result<u64, u64> {
        let stream: &mut dyn Write = match file {
            1 => self.streams.output,
            2 => self.streams.errors,
            _ => return Err(EBADF),
        };
        let mut bytes = vec![0; count.min(MOST_TRANSFERRED) as usize];
        memory.read(address, &mut bytes).map_err(|_| EFAULT)?;
        stream.write_all(&bytes).and_then(|()| stream.flush()).map_err(|_| EIO)?;
        Ok(bytes.len() as u64)
    }

    fn move_break(&mut self, memory: &mut Memory, wanted: u64) -> u64 {
        if (self.heap.start..self.stack_top).contains(&wanted) {
            let [old, new] = [self.heap.end, wanted].map(|end| end.next_multiple_of(PAGE));
            if new < old {
                memory.unmap(new..old);
            } else if new > old && memory.overlap(&(old..new)).is_some() {
                return self.heap.end;
            } else {
                memory.map(Region { addresses: old..new, is_writable: true, is_executable: false });
            }
            self.heap.end = wanted;
        }
        self.heap.end
    }

    fn map(&mut self, memory: &mut Memory, hint: u64, length: u64, protection: u64, flags: u64) -> Result<u64, u64> {
        if flags & MAP_ANONYMOUS == 0 {
            return Err(EBADF);
        }
        let mut addresses = pages(if flags & MAP_FIXED == 0 { 0 } else { hint }, length)?;
        if flags & MAP_FIXED == 0 {
            // The highest gap that leaves room for the stack to overflow into.
            let (size, mut end) = (addresses.end, self.stack_top - 2 * self.stack_bytes());
            addresses = loop {
                let wanted = end.checked_sub(size).filter(|&start| start >= self.heap.end).ok_or(ENOMEM)?..end;
                let Some(taken) = memory.overlap(&wanted) else { break wanted };
                end = taken.start;
            };
        } else {
            memory.unmap(addresses.clone());
        }
        let start = addresses.start;
        memory.map(Region {
            addresses,
            is_writable: protection & PROT_WRITE != 0,
            is_executable: protection & PROT_EXEC != 0,
        });
        Ok(start)
    }
}

fn pages(start: u64, length: u64) -> Result<std::ops::Range<u64>, u64> {
    let end = start.checked_add(length).and_then(|end| end.checked_next_multiple_of(PAGE)).ok_or(ENOMEM)?;
    if length == 0 || !start.is_multiple_of(PAGE) { Err(EINVAL) } else { Ok(start..end) }
}
