//! Made-up content that is the same on every machine and in every run.

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

const VOCABULARY: u32 = 512;

pub struct Generator {
    random: ChaCha8Rng,
    words: Vec<Vec<u8>>,
}

impl Default for Generator {
    fn default() -> Self {
        let mut generator = Self { random: ChaCha8Rng::seed_from_u64(2018), words: Vec::new() };
        for _ in 0..VOCABULARY {
            let word =
                (0..2 + generator.below(8)).map(|_| b'a' + generator.below(26) as u8).collect();
            generator.words.push(word);
        }
        generator
    }
}

impl Generator {
    pub fn below(&mut self, limit: u32) -> u32 {
        self.random.next_u32() % limit
    }

    /// Generates text that compresses about as well as source code, from words of which some are
    /// more common than others.
    pub fn text(&mut self, bytes: usize) -> Vec<u8> {
        let mut text = Vec::with_capacity(bytes + 16);
        while text.len() < bytes {
            let common = 1 + self.below(VOCABULARY);
            let word = self.below(common) as usize;
            text.extend_from_slice(&self.words[word]);
            text.push(if word % 8 == 7 { b'\n' } else { b' ' });
        }
        text.truncate(bytes);
        text
    }
}
