//! Freestanding csmith programs in `tenonc sim`, which must print what the machine or QEMU does.

use super::case::{Case, Simulated};
use super::{Options, Test, csmith};

pub fn tests(options: &Options) -> Vec<Test> {
    let both_ways = |test: Test| {
        Test::new(test.name.replace("csmith", "sim"), move |harness| {
            let cases = (test.prepare)(harness)?;
            let with = |simulated| cases.iter().map(move |case| Case { simulated: Some(simulated), ..case.clone() });
            Ok(with(Simulated::Own).chain(with(Simulated::Llc)).collect())
        })
    };
    csmith::tests(options).into_iter().map(both_ways).collect()
}
