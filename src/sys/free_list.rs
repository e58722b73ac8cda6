//! Idle resources, with a record of how many of them have stayed unused.

/// Last in, first out, so the items at the bottom are those that have not been used.
pub(crate) struct FreeList<T> {
    items: Vec<T>,
    /// The shortest length since the last call of `take_unused`.
    low_water_mark: usize,
}

impl<T> FreeList<T> {
    pub(crate) const fn new() -> Self {
        FreeList { items: Vec::new(), low_water_mark: 0 }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    pub(crate) fn extend(&mut self, items: impl IntoIterator<Item = T>) {
        self.items.extend(items);
    }

    /// Adds items at the bottom, where they count as unused.
    pub(crate) fn extend_unused(&mut self, items: Vec<T>) {
        self.low_water_mark += items.len();
        self.items.splice(..0, items);
    }

    /// Takes up to `max_count` of the most recently added items.
    pub(crate) fn take(&mut self, max_count: usize) -> std::vec::Drain<'_, T> {
        let remaining = self.items.len().saturating_sub(max_count);
        self.low_water_mark = self.low_water_mark.min(remaining);
        self.items.drain(remaining..)
    }

    /// Takes the items that have been in the list since the previous call.
    pub(crate) fn take_unused(&mut self) -> Vec<T> {
        let used = self.items.split_off(self.low_water_mark);
        self.low_water_mark = used.len();
        std::mem::replace(&mut self.items, used)
    }
}
