//! Gives each name in a file an id, in the order in which the names first appear.

use std::collections::HashMap;

use unicode_normalization::UnicodeNormalization;

use super::quoted;

const LONGEST: usize = 4096;

pub struct Names {
    /// What the names stand for, in the plural, such as `workloads`.
    kind: &'static str,
    limit: usize,
    /// True if people typed the names, so that `PTI-on ` is the same name as `pti-on`.
    typed: bool,
    spellings: Vec<Spelling>,
    by_text: HashMap<String, usize>,
    by_key: HashMap<String, usize>,
    /// The index of the spelling that was used last. Most rows repeat the name of the row above or
    /// use the next one, so trying those first saves hashing.
    last: usize,
}

struct Spelling {
    text: String,
    id: usize,
    uses: usize,
}

/// Normalises a typed name, so that case, the encoding of accents, spacing and a final full stop do
/// not matter.
pub fn folded(name: &str) -> String {
    // A name copied from a terminal may still have its colours.
    let mut pieces = name.split("\x1b[");
    let first = pieces.next();
    let rest = pieces.map(|piece| piece.split_once('m').map_or(piece, |(_, text)| text));
    let bare = first.into_iter().chain(rest).flat_map(str::chars).filter(|c| *c != '\0');
    let lower = bare.nfkc().collect::<String>().to_lowercase();
    lower.trim_end_matches('.').split_whitespace().collect::<Vec<_>>().join(" ")
}

impl Names {
    pub fn new(kind: &'static str, limit: usize, typed: bool) -> Self {
        let (by_text, by_key) = Default::default();
        Self { kind, limit, typed, spellings: Vec::new(), by_text, by_key, last: 0 }
    }

    pub fn id(&mut self, name: &str) -> Result<usize, String> {
        let is = |at: &usize| self.spellings.get(*at).is_some_and(|spelling| spelling.text == name);
        let guessed = [self.last, self.last + 1, 0].into_iter().find(is);
        self.last = match guessed.or_else(|| self.by_text.get(name).copied()) {
            Some(index) => index,
            None => self.add(name)?,
        };
        self.spellings[self.last].uses += 1;
        Ok(self.spellings[self.last].id)
    }

    fn add(&mut self, name: &str) -> Result<usize, String> {
        if name.len() > LONGEST {
            return Err(format!("the name {} is over the limit of {LONGEST} bytes", quoted(name)));
        }
        if self.spellings.len() >= self.limit {
            return Err(format!(
                "there are more than {} {}, which is the limit",
                self.limit, self.kind
            ));
        }
        let next = self.by_key.len();
        let key = if self.typed { folded(name) } else { name.to_owned() };
        let id = *self.by_key.entry(key).or_insert(next);
        self.by_text.insert(name.to_owned(), self.spellings.len());
        self.spellings.push(Spelling { text: name.to_owned(), id, uses: 0 });
        Ok(self.spellings.len() - 1)
    }

    /// The first spelling of a name.
    pub fn spelling(&self, id: usize) -> &str {
        self.spellings.iter().find(|one| one.id == id).map_or("", |one| &one.text)
    }

    /// The commonest spelling of each name, by id.
    pub fn finish(self, warnings: &mut Vec<String>) -> Vec<String> {
        let mut best: Vec<&Spelling> = Vec::new();
        for spelling in &self.spellings {
            match best.get_mut(spelling.id) {
                Some(other) if spelling.uses > other.uses => *other = spelling,
                Some(_) => {}
                None => best.push(spelling),
            }
        }
        if let Some(odd) = self.spellings.iter().find(|one| one.text != best[one.id].text) {
            let (odd, usual) = (quoted(&odd.text), quoted(&best[odd.id].text));
            warnings.push(format!("{odd} is taken as another spelling of {usual}."));
        }
        let shown =
            |text: &str| text.nfc().collect::<String>().replace(['\u{a0}', '\u{202f}'], " ");
        best.iter().map(|spelling| shown(&spelling.text)).collect()
    }
}
