mod budget;
mod measure;
mod readers;

pub(crate) use self::budget::ledger_with_a_hold;
