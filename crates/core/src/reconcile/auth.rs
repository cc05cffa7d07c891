//! The life of the Secret with a server's users: its password is made once, and it stays while a pod still needs it.

use std::collections::BTreeSet;

use narthex_api::Collection;

use super::cluster::{Cluster, Error, Key};
use super::rollout::is_rolling;
use super::store::Stored;
use super::{Observed, Reconciler};
use crate::config::SourceData;
use crate::index::{Inputs, SourceStore};
use crate::plan::Role;
use crate::workload::auth::{self, Password};
use crate::workload::{Workload, names};

impl Reconciler {
    pub(super) fn stored_auth(&self) -> Option<&Stored> {
        self.store.owned(Role::Auth).next().map(|(.., stored)| stored)
    }

    /// The sources, with that Secret as the plan is to build on it. Their own copy may lag behind our last write.
    pub(super) fn with_auth_secret(
        &mut self,
        Inputs { workload, sources, .. }: &Inputs,
        observed: &Observed,
        cluster: &mut dyn Cluster,
    ) -> Result<SourceStore, Error> {
        let mut sources = sources.clone();
        self.refresh(vec![Key::new(Collection::SECRETS, &self.id.namespace, &names::auth_secret(&self.id))], cluster)?;
        let in_use = self.auth_files_in_use(workload, observed);
        let stays = |key: &str| !auth::is_web_file(key) || in_use.as_ref().is_none_or(|files| files.contains(key));
        let stored = self.stored_auth().into_iter().flat_map(|stored| &stored.object.files);
        let mut secret: SourceData = stored.map(|(key, file)| (key.clone(), file.to_vec())).collect();
        // Each file has the users, which must not be lost with the last of them.
        if secret.keys().any(|key| auth::is_web_file(key) && stays(key)) {
            secret.retain(|key, _| stays(key));
        }
        if Password::read(&secret).is_none()
            && let Some(random) = cluster.random()
        {
            Password::make(random, &mut secret);
        }
        sources.insert(Password::source(&self.id), Some(secret));
        Ok(sources)
    }

    /// The web configurations of the pods and their templates. `None` where a pod may have, or yet get, another.
    fn auth_files_in_use(&self, workload: &Workload, observed: &Observed) -> Option<BTreeSet<String>> {
        let pods = observed.pods.as_ref().filter(|_| !self.controllers(workload, observed).iter().any(is_rolling))?;
        let templates = self.store.owned(Role::Pods).map(|(.., it)| &it.object.skeleton["spec"]["template"]["spec"]);
        Some(
            pods.iter()
                .filter_map(|pod| pod.auth_file.clone())
                .chain(templates.filter_map(auth::mounted_file))
                .collect(),
        )
    }

    /// What can go, once the field is removed and no pod asks for a password any more.
    pub(super) fn surplus_auth(&self, workload: &Workload, observed: &Observed) -> Vec<Key> {
        let is_over = workload.users_secret().is_none()
            && self.auth_files_in_use(workload, observed).is_some_and(|it| it.is_empty());
        let owned = self.store.owned(Role::AuthDataSource).chain(self.store.owned(Role::Auth));
        owned.filter(|_| is_over).map(|(_, key, _)| key.clone()).collect()
    }
}
