//! Grouping that keeps the order of its input.

use std::collections::HashMap;
use std::hash::Hash;

/// Groups the items that have the same key. The groups are in order of first appearance.
pub fn grouped<T, K: Hash + Eq>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> Vec<Vec<T>> {
    let (mut groups, mut index) = (Vec::new(), HashMap::new());
    for item in items {
        let at = *index.entry(key(&item)).or_insert(groups.len());
        groups.resize_with(index.len(), Vec::new);
        groups[at].push(item);
    }
    groups
}
