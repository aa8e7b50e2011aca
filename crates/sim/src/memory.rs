//! A program's address space. Pages come into being when they are first touched.
//!
//! Two small tables remember where recently read and written pages are, so an access is one comparison and a copy.

use std::fmt;
use std::ops::Range;

use rustc_hash::FxHashMap;

pub const PAGE: u64 = 1 << 12;
const RECENT: usize = 1 << 10;
const MOST_BYTES: usize = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Read,
    Write,
    Execute,
}

/// An access that could not be made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub purpose: Purpose,
    pub address: u64,
    reason: &'static str,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = ["read", "write", "execute"][self.purpose as usize];
        write!(f, "cannot {verb} address {:#x}: {}", self.address, self.reason)
    }
}

#[derive(Clone, Debug)]
pub struct Region {
    pub addresses: Range<u64>,
    pub is_writable: bool,
    pub is_executable: bool,
}

/// A page's number, and what to add to an address in it to get a position in the bytes.
type Recent = [(u64, u64); RECENT];

pub struct Memory {
    /// Whole pages. Where they overlap, a page may do what any of them allows.
    regions: Vec<Region>,
    pages: FxHashMap<u64, usize>,
    bytes: Vec<u8>,
    unused: Vec<usize>,
    /// For each page, the span of the code in it that has been translated, and so must not change.
    frozen: FxHashMap<u64, Range<u64>>,
    recently_read: Box<Recent>,
    recently_written: Box<Recent>,
}

impl Default for Memory {
    fn default() -> Self {
        let (regions, pages, bytes, unused, frozen) = Default::default();
        let nothing = || Box::new([(u64::MAX, 0); RECENT]);
        Self { regions, pages, bytes, unused, frozen, recently_read: nothing(), recently_written: nothing() }
    }
}

impl Memory {
    /// Adds a region, widened to whole pages. They are zero, unless they are mapped already.
    pub fn map(&mut self, mut region: Region) {
        let Range { start, end } = region.addresses;
        region.addresses = start / PAGE * PAGE..end.div_ceil(PAGE).saturating_mul(PAGE);
        let continues = |other: &&mut Region| {
            (other.addresses.start..=other.addresses.end).contains(&region.addresses.start)
                && (other.is_writable, other.is_executable) == (region.is_writable, region.is_executable)
        };
        match self.regions.iter_mut().find(continues) {
            Some(other) => other.addresses.end = other.addresses.end.max(region.addresses.end),
            None => self.regions.push(region),
        }
    }

    /// `addresses` are whole pages.
    pub fn unmap(&mut self, addresses: Range<u64>) {
        let sides = self.regions.iter().flat_map(|region| {
            let Range { start, end } = region.addresses;
            [start..end.min(addresses.start), start.max(addresses.end)..end]
                .map(|addresses| Region { addresses, ..region.clone() })
        });
        self.regions = sides.filter(|region| !region.addresses.is_empty()).collect();
        for (_, position) in self.pages.extract_if(|page, _| addresses.contains(&(page * PAGE))) {
            self.bytes[position..][..PAGE as usize].fill(0);
            self.unused.push(position);
        }
        self.recently_read.fill((u64::MAX, 0));
        self.recently_written.fill((u64::MAX, 0));
    }

    /// A mapped region that overlaps `addresses`.
    pub fn overlap(&self, addresses: &Range<u64>) -> Option<&Range<u64>> {
        let mut all = self.regions.iter().map(|region| &region.addresses);
        all.find(|other| other.start < addresses.end && addresses.start < other.end)
    }

    /// The quick way to read, for a page that was read lately. Otherwise [`Self::read`] is needed.
    #[inline(always)]
    pub(crate) fn recent<const N: usize>(&self, address: u64) -> Option<&[u8; N]> {
        let (page, offset) = self.recently_read[(address / PAGE) as usize % RECENT];
        // An access that runs into the next page finds another number.
        let found = page == address.wrapping_add(N as u64 - 1) / PAGE;
        if found { self.bytes.get(address.wrapping_add(offset) as usize..)?.first_chunk() } else { None }
    }

    #[inline(always)]
    pub(crate) fn recent_mut<const N: usize>(&mut self, address: u64) -> Option<&mut [u8; N]> {
        let (page, offset) = self.recently_written[(address / PAGE) as usize % RECENT];
        let found = page == address.wrapping_add(N as u64 - 1) / PAGE;
        if found { self.bytes.get_mut(address.wrapping_add(offset) as usize..)?.first_chunk_mut() } else { None }
    }

    pub fn read(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), Refusal> {
        self.visit(address, bytes.len(), Purpose::Read, |at, page| bytes[at..][..page.len()].copy_from_slice(page))
    }

    pub fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), Refusal> {
        self.visit(address, bytes.len(), Purpose::Write, |at, page| page.copy_from_slice(&bytes[at..][..page.len()]))
    }

    /// Writes to memory that the program itself may only read.
    pub fn initialize(&mut self, address: u64, bytes: &[u8]) -> Result<(), Refusal> {
        self.visit(address, bytes.len(), Purpose::Read, |at, page| page.copy_from_slice(&bytes[at..][..page.len()]))
    }

    /// As many bytes of code as there are at `address`, up to `most`.
    pub fn fetch(&mut self, address: u64, most: usize) -> Result<Vec<u8>, Refusal> {
        let mut code = Vec::new();
        let outcome = self.visit(address, most, Purpose::Execute, |_, page| code.extend_from_slice(page));
        if code.is_empty() { outcome.map(|()| code) } else { Ok(code) }
    }

    /// Refuses writes to this code from now on.
    pub(crate) fn freeze(&mut self, code: Range<u64>) {
        for page in code.start / PAGE..code.end.div_ceil(PAGE) {
            let span = self.frozen.entry(page).or_insert(code.clone());
            *span = span.start.min(code.start)..span.end.max(code.end);
            self.recently_written[page as usize % RECENT] = (u64::MAX, 0);
        }
    }

    /// Gives `visit` each piece that lies within a page, with how many bytes came before it.
    fn visit(
        &mut self,
        start: u64,
        length: usize,
        purpose: Purpose,
        mut visit: impl FnMut(usize, &mut [u8]),
    ) -> Result<(), Refusal> {
        let mut done = 0;
        while done < length {
            let address = start.wrapping_add(done as u64);
            let count = (length - done).min((PAGE - address % PAGE) as usize);
            let position = self.find(address, count, purpose).map_err(|reason| Refusal { purpose, address, reason })?;
            visit(done, &mut self.bytes[position..][..count]);
            done += count;
        }
        Ok(())
    }

    fn find(&mut self, address: u64, count: usize, purpose: Purpose) -> Result<usize, &'static str> {
        let (page, within) = (address / PAGE, address % PAGE);
        let mut regions = self.regions.iter().filter(|region| region.addresses.contains(&address)).peekable();
        let frozen = self.frozen.get(&page);
        match purpose {
            _ if regions.peek().is_none() => return Err("nothing is mapped there"),
            Purpose::Write if !regions.any(|region| region.is_writable) => return Err("it is read-only"),
            Purpose::Write if frozen.is_some_and(|code| code.start < address + count as u64 && address < code.end) => {
                return Err("it is code that has been run, which may not change");
            }
            Purpose::Execute if !regions.any(|region| region.is_executable) => return Err("it is not code"),
            _ => {}
        }
        let position = match self.pages.get(&page).copied().or_else(|| self.unused.pop()) {
            Some(position) => position,
            None if self.bytes.len() >= MOST_BYTES => return Err("a program may touch at most 1 GiB"),
            None => {
                self.bytes.resize(self.bytes.len() + PAGE as usize, 0);
                self.bytes.len() - PAGE as usize
            }
        };
        self.pages.insert(page, position);
        let recent = (page, (position as u64).wrapping_sub(page * PAGE));
        self.recently_read[page as usize % RECENT] = recent;
        if purpose == Purpose::Write && frozen.is_none() {
            self.recently_written[page as usize % RECENT] = recent;
        }
        Ok(position + within as usize)
    }
}
