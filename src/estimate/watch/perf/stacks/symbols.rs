//! Finds the name of the function at an address.

use std::collections::BTreeMap;
use std::ops::Range;

use cpp_demangle::DemangleOptions;

/// A longer name is cut. C++ templates can run to many kilobytes.
const LONGEST_NAME: usize = 200;

/// The end and the name of each function, by its start.
#[derive(Default)]
pub struct Symbols(BTreeMap<u64, (u64, String)>);

impl Symbols {
    /// Of several functions at one address, the last counts.
    pub fn new(functions: impl IntoIterator<Item = (Range<u64>, String)>) -> Self {
        Self(functions.into_iter().map(|(range, name)| (range.start, (range.end, name))).collect())
    }

    /// Each line of a perf map is an address and a size in hexadecimal, and then a name.
    pub fn of_perf_map(text: &str) -> Self {
        let number = |word: &str| u64::from_str_radix(word.trim_start_matches("0x"), 16).ok();
        Self::new(text.lines().filter_map(|line| {
            let (start, rest) = line.split_once(' ')?;
            let (size, name) = rest.split_once(' ')?;
            let start = number(start)?;
            Some((start..start.checked_add(number(size)?)?, name.trim().to_owned()))
        }))
    }

    pub fn name_at(&self, address: u64) -> Option<String> {
        let (_, (end, name)) = self.0.range(..=address).next_back()?;
        (address < *end).then(|| demangled(name).chars().take(LONGEST_NAME).collect())
    }
}

/// The name as its source code has it, without a Rust hash or the types of C++ parameters.
fn demangled(name: &str) -> String {
    let of_cpp = || {
        // A short C name such as `f` is also the mangled name of a type.
        let symbol = name.starts_with("_Z").then(|| cpp_demangle::Symbol::new(name).ok())??;
        symbol.demangle_with_options(&DemangleOptions::new().no_params().no_return_type()).ok()
    };
    match rustc_demangle::try_demangle(name) {
        Ok(of_rust) => format!("{of_rust:#}"),
        Err(_) => of_cpp().unwrap_or_else(|| name.to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_perf_map_names_code_up_to_its_end_and_later_lines_win() {
        let map = Symbols::of_perf_map(
            "0x1000 0x20 old\r\nnonsense\n1000 10 void Log.line(int, int)\nffffffffffffffff 9 x\n2000",
        );
        assert_eq!(map.name_at(0x100f).as_deref(), Some("void Log.line(int, int)"));
        assert_eq!([0xfff, 0x1010, 0x2000].map(|at| map.name_at(at)), [None, None, None]);
    }

    #[test]
    fn names_are_shown_as_in_their_source() {
        assert_eq!(demangled("_ZN3app4save17h0123456789abcdefE"), "app::save");
        assert_eq!(demangled("_ZN2db3Log5flushEib"), "db::Log::flush");
        assert_eq!(["f", "main.main"].map(demangled), ["f", "main.main"]);
    }
}
