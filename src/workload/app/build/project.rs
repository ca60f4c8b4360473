//! A C project of any number of files, whose program prints a number that we can predict.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use anyhow::Result;

use crate::base::interrupt;
use crate::workload::app::support::generator::Generator;

pub const PROGRAM: &str = "program";
const FUNCTIONS_IN_A_FILE: usize = 4;

const HEADER: &str = "#include <inttypes.h>\n#include <stdio.h>\n#include <stdlib.h>\n\
    #include <string.h>\n\n\
    static inline uint32_t turn(uint32_t x, int by) { return x << by | x >> (32 - by); }\n";

/// Writes the project into the new folder `root`, and returns the number that its program must
/// print.
pub fn generate(root: &Path, files: u64) -> Result<u32> {
    fs::create_dir(root)?;
    let mut generator = Generator::default();
    let (mut declarations, mut calls, mut objects) = (String::new(), String::new(), String::new());
    let mut value = 1;
    for file in 0..files {
        interrupt::check()?;
        let mut source = String::from("#include \"common.h\"\n");
        let mut body = String::new();
        for index in 0..FUNCTIONS_IN_A_FILE {
            let step = Function::random(&mut generator);
            source += &step.source(&format!("step{index}"));
            writeln!(body, "    x = step{index}(x);")?;
            value = step.apply(value);
        }
        writeln!(source, "\nuint32_t unit{file}(uint32_t x) {{\n{body}    return x;\n}}")?;
        fs::write(root.join(format!("unit{file}.c")), source)?;
        writeln!(declarations, "uint32_t unit{file}(uint32_t);")?;
        writeln!(calls, "    x = unit{file}(x);")?;
        write!(objects, " \\\n  unit{file}.o")?;
    }
    let main = format!(
        "#include \"common.h\"\n{declarations}\nint main(void) {{\n    uint32_t x = 1;\n{calls}    \
         printf(\"%\" PRIu32 \"\\n\", x);\n    return 0;\n}}\n"
    );
    let makefile = format!(
        "OBJECTS = main.o{objects}\n\n{PROGRAM}: $(OBJECTS)\n\t$(CC) $(CFLAGS) -o $@ $(OBJECTS)\n\n\
         .c.o:\n\t$(CC) -O2 $(CFLAGS) -c $<\n"
    );
    fs::write(root.join("main.c"), main)?;
    fs::write(root.join("common.h"), HEADER)?;
    fs::write(root.join("Makefile"), makefile)?;
    Ok(value)
}

/// A generated function, which can be written out as C and evaluated in Rust.
struct Function {
    rounds: u32,
    factor: u32,
    mask: u32,
    turn: u32,
}

impl Function {
    fn random(generator: &mut Generator) -> Self {
        Self {
            rounds: 20 + generator.below(40),
            factor: generator.below(u32::MAX) | 1,
            mask: generator.below(u32::MAX),
            turn: 1 + generator.below(31),
        }
    }

    fn source(&self, name: &str) -> String {
        let Self { rounds, factor, mask, turn } = self;
        format!(
            "\nstatic uint32_t {name}(uint32_t x) {{
    for (uint32_t i = 0; i < {rounds}; i++) {{
        switch (x % 3) {{
        case 0: x = x * {factor}u + i; break;
        case 1: x ^= {mask}u; break;
        default: x = turn(x, {turn}) + 1;
        }}
    }}
    return x;
}}\n"
        )
    }

    fn apply(&self, start: u32) -> u32 {
        (0..self.rounds).fold(start, |x, i| match x % 3 {
            0 => x.wrapping_mul(self.factor).wrapping_add(i),
            1 => x ^ self.mask,
            _ => x.rotate_left(self.turn).wrapping_add(1),
        })
    }
}
