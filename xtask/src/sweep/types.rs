//! The types that sweeps compute with, and the values of each that break code generators.

use std::fmt;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Element {
    Int(u32),
    Float(u32),
}

/// No lanes means a scalar.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Type {
    pub element: Element,
    pub lanes: u32,
}

impl Type {
    pub fn scalar(element: Element) -> Self {
        Self { element, lanes: 0 }
    }

    pub fn bits(self) -> u32 {
        let (Element::Int(bits) | Element::Float(bits)) = self.element;
        bits
    }

    pub fn total_bits(self) -> u32 {
        self.bits() * self.lanes.max(1)
    }

    pub fn is_float(self) -> bool {
        matches!(self.element, Element::Float(_))
    }

    pub fn of(self, element: Element) -> Self {
        Self { element, ..self }
    }

    pub fn int(self, bits: u32) -> Self {
        self.of(Element::Int(bits))
    }

    pub fn lane(self) -> Self {
        Self::scalar(self.element)
    }

    /// As the names of intrinsics spell it.
    pub fn suffix(self) -> String {
        let vector = if self.lanes > 0 { format!("v{}", self.lanes) } else { String::new() };
        format!("{vector}{}{}", if self.is_float() { 'f' } else { 'i' }, self.bits())
    }

    /// The constant whose every lane has these bits.
    pub fn splat(self, bits: u128) -> String {
        self.constant(|| bits)
    }

    pub fn constant(self, mut lane_bits: impl FnMut() -> u128) -> String {
        let mut lane = || {
            let bits = lane_bits() & ones(self.bits());
            match self.element {
                Element::Int(_) => bits.to_string(),
                Element::Float(16) => format!("0xH{bits:04X}"),
                Element::Float(32) => format!("0x{:016X}", f64::from(f32::from_bits(bits as u32)).to_bits()),
                Element::Float(64) => format!("0x{bits:016X}"),
                Element::Float(80) => format!("0xK{bits:020X}"),
                Element::Float(_) => format!("0xL{:032X}", bits.rotate_left(64)),
            }
        };
        if self.lanes == 0 {
            return lane();
        }
        let lanes: Vec<_> = (0..self.lanes).map(|_| format!("{} {}", self.lane(), lane())).collect();
        format!("<{}>", lanes.join(", "))
    }

    /// The bits of a float's exponent and of its fraction.
    fn format(self) -> (u32, u32) {
        match self.bits() {
            16 => (5, 10),
            32 => (8, 23),
            64 => (11, 52),
            80 => (15, 63),
            _ => (15, 112),
        }
    }

    /// The bits of 1.`fraction` times 2 to the `power`, or of infinity. The fraction begins at the top bit.
    pub fn float(self, is_negative: bool, power: i32, fraction: u128) -> u128 {
        let (exponent_bits, fraction_bits) = self.format();
        let highest = ones(exponent_bits) as i32;
        let exponent = power.saturating_add(highest / 2).clamp(0, highest) as u128;
        let fraction = if exponent == highest as u128 { 0 } else { fraction >> (128 - fraction_bits) };
        let leading_one = u128::from(self.bits() == 80 && exponent != 0) << fraction_bits;
        let top = u128::from(is_negative) << exponent_bits | exponent;
        top << (self.bits() - 1 - exponent_bits) | leading_one | fraction
    }

    pub fn nan(self) -> u128 {
        self.float(false, i32::MAX, 0) | 1 << (self.format().1 - 1)
    }

    /// Lane values at which something changes, and now and then any other.
    pub fn edge(self, random: &mut fastrand::Rng) -> u128 {
        if self.is_float() {
            let powers =
                [i32::MIN, i32::MIN, i32::MAX, -14, -1, -1, 0, 0, 0, 1, 2, 7, 15, 23, 30, 31, 32, 52, 62, 63, 64, 127];
            let fraction = [0, 0, 0, 1 << 127, 1 << 126, u128::MAX, random.u128(..)][random.usize(..7)];
            let number = self.float(random.u8(..3) == 0, powers[random.usize(..powers.len())], fraction);
            return if random.u8(..14) == 0 { self.nan() } else { number };
        }
        let boundary = [7, 8, 15, 16, 31, 32, 63, 64][random.usize(..8)] % self.bits();
        let power = 1u128 << [boundary, self.bits() - 1, random.u32(..self.bits())][random.usize(..3)];
        let value = match random.u8(..12) {
            0 => 0,
            1 => 1,
            2 => u128::MAX,
            3 | 4 => power,
            5 | 6 => power - 1,
            7 => power.wrapping_neg(),
            8 => random.u128(..20),
            9 => random.u128(..200).wrapping_neg(),
            _ => random.u128(..),
        };
        value & ones(self.bits())
    }
}

pub fn ones(bits: u32) -> u128 {
    u128::MAX >> (128 - bits)
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.element {
            _ if self.lanes > 0 => write!(f, "<{} x {}>", self.lanes, self.lane()),
            Element::Int(bits) => write!(f, "i{bits}"),
            Element::Float(16) => f.write_str("half"),
            Element::Float(32) => f.write_str("float"),
            Element::Float(64) => f.write_str("double"),
            Element::Float(80) => f.write_str("x86_fp80"),
            Element::Float(_) => f.write_str("fp128"),
        }
    }
}
