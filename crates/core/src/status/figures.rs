//! The run-time part of a binding: its targets, its rules and the ways of their alerts, or its notifications.

use std::sync::Arc;

use narthex_api::status::{Binding, ConfigurationStatus, Notifications, Paging, Rules, SilenceStatus, Targets};

use super::Seen;
use super::targets::{self, without_numbers};
use crate::paging;

#[derive(Clone, Debug, PartialEq)]
pub enum Figures {
    Targets(Targets),
    Rules(Rules),
    Notifications(Notifications),
    Silence(SilenceStatus),
}

impl Figures {
    fn take(binding: &mut Binding) -> Option<Self> {
        let (targets, rules) = (binding.targets.take().map(Self::Targets), binding.rules.take().map(Self::Rules));
        let silence = binding.silence.take().map(Self::Silence);
        targets.or(rules).or(silence).or(binding.notifications.take().map(Self::Notifications))
    }

    fn put(self, binding: &mut Binding) {
        match self {
            Self::Targets(targets) => binding.targets = Some(targets),
            Self::Rules(rules) => binding.rules = Some(rules),
            Self::Notifications(notifications) => binding.notifications = Some(notifications),
            Self::Silence(silence) => binding.silence = Some(silence),
        }
    }

    /// What to write in place of `written`. An error that differs only in a port, a duration or the series that it
    /// quotes is not worth a write.
    fn over(mut self, written: Option<Self>) -> Self {
        let is_same = match (&mut self, &written) {
            (Self::Targets(new), Some(Self::Targets(old))) => {
                new.summary == old.summary
                    && targets::is_same_error(&new.error, &old.error)
                    && targets::costs_the_same(new, old)
            }
            (Self::Rules(new), Some(Self::Rules(old))) => {
                let [now, before] =
                    [&*new, old].map(|it| (&it.summary, it.firing, it.error.split('{').next().map(without_numbers)));
                now == before
            }
            (Self::Notifications(new), Some(Self::Notifications(old))) => {
                paging::complete_notifications(new, old, paging::Looks::Many);
                false
            }
            _ => false,
        };
        written.filter(|_| is_same).unwrap_or(self)
    }
}

/// Brings the figures of a binding up to date.
pub(super) fn update(binding: &mut Binding, figures: &Seen<Figures>, ways: &Seen<Option<Arc<Paging>>>) {
    match figures {
        Seen::NotYet => {}
        Seen::Known(polled) => {
            polled.clone().over(Figures::take(binding)).put(binding);
            binding.unobserved.clear();
        }
        Seen::Unknown(why) => {
            // Where the pods can never be reached, that would be the only news in every status.
            if Figures::take(binding).is_some() || !binding.unobserved.is_empty() {
                binding.unobserved = why.clone();
            }
        }
    }
    binding.paging = match ways {
        _ if !binding.unobserved.is_empty() => None,
        Seen::NotYet => binding.paging.take(),
        Seen::Known(polled) => polled.as_ref().map(|polled| paging::for_status(polled, binding.paging.as_ref())),
        Seen::Unknown(_) => None,
    };
}

/// Whether the status would change if its servers could no longer be asked.
pub fn has_figures(status: &ConfigurationStatus) -> bool {
    status.bindings.iter().any(|binding| {
        let mut unobserved = binding.clone();
        update(&mut unobserved, &Seen::Unknown(String::new()), &Seen::Unknown(String::new()));
        unobserved != *binding
    })
}

pub(super) fn clear(binding: &mut Binding) {
    Figures::take(binding);
    (binding.paging, binding.unobserved) = (None, String::new());
}
