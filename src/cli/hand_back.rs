//! `narthex hand-back`: removes what prometheus-operator would leave standing, and would turn false.

use std::error::Error;
use std::process::ExitCode;

use futures::{StreamExt, stream};
use narthex_api::{Collection, Kind, ObjectId};
use narthex_core::hand_back::{extensions_in_use, is_split, remaining_status};
use narthex_core::workload::names;
use narthex_syntax::json::{name, namespace};
use serde_json::{Value, json};

use super::{Outcome, installed, output};
use crate::client::{self, Api, Connection, Query};

const PAGE_SIZE: u32 = 250;
const OBJECTS_AT_ONCE: usize = 8;
const ATTEMPTS: usize = 5;

/// Remove the statuses that only narthex keeps up to date, on the way back to prometheus-operator.
///
/// Run it once narthex has stopped. It changes no spec, configuration or pod. Exits with 0 when prometheus-operator can
/// take over, 1 when something is left for you to do, and 2 on an error.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  narthex hand-back --context prod --dry-run")]
pub struct Args {
    /// Only in these namespaces
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    namespaces: Vec<String>,
    /// Write nothing: show what is in the way, and how much would be removed
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    cluster: client::Cluster,
}

#[derive(Default)]
struct Tally {
    cleaned: usize,
    obstacles: Vec<String>,
    errors: Vec<String>,
}

pub fn run(args: Args) -> Outcome {
    let Tally { cleaned, obstacles, errors } = tokio::runtime::Runtime::new()?.block_on(hand_back(&args))?;
    let lines: String = obstacles.iter().map(|obstacle| format!("{obstacle}\n")).collect();
    let done = if args.dry_run { "would be cleaned" } else { "cleaned" };
    output::print(&format!("{lines}Statuses {done}: {cleaned}.\n"))?;
    errors.iter().for_each(|error| output::note(format_args!("narthex: {error}")));
    Ok(ExitCode::from(if errors.is_empty() { u8::from(!obstacles.is_empty()) } else { 2 }))
}

async fn hand_back(args: &Args) -> Result<Tally, Box<dyn Error>> {
    let api = Connection::from(args.cluster.clone()).writable().await?;
    let mut tally = Tally { obstacles: running_operators(&api).await?, ..Tally::default() };
    for namespace in &args.namespaces {
        // Listing in a misspelt one finds nothing, which would pass for success. Not everyone may read namespaces.
        if let Ok(None) = api.get(&Collection::NAMESPACES.url_of("", namespace)).await {
            return Err(format!("--namespaces: there is no namespace {namespace:?}").into());
        }
    }
    let everywhere = [String::new()];
    for namespace in if args.namespaces.is_empty() { &everywhere[..] } else { &args.namespaces[..] } {
        for kind in Kind::ALL {
            if let Err(error) = clean_kind(&api, kind, namespace, args.dry_run, &mut tally).await {
                tally.errors.push(format!("cannot list {}: {error}", kind.plural()));
            }
        }
    }
    Ok(tally)
}

async fn running_operators(api: &Api) -> Result<Vec<String>, String> {
    let operators = match installed::find(api).await {
        Ok(operators) => operators,
        Err(error) if error.is_forbidden() => {
            output::note("You may not list Deployments, so check yourself that narthex has stopped.");
            Vec::new()
        }
        Err(error) => return Err(format!("cannot reach the cluster: {error}")),
    };
    let advice = "still runs narthex, which writes its statuses again: scale it to zero, and repeat this";
    let running = operators.iter().filter(|operator| operator.is_narthex && operator.is_running);
    Ok(running.map(|operator| format!("Deployment {} {advice}", operator.name)).collect())
}

/// One object's failure stops no other.
async fn clean_kind(api: &Api, kind: Kind, within: &str, dry_run: bool, tally: &mut Tally) -> client::Result<()> {
    let (query, mut token) = (Query::all(Collection::of(kind), within), String::new());
    loop {
        let page = match api.page::<Value>(&query, PAGE_SIZE, &token).await {
            // Its CRD is not installed.
            Err(error) if error.is_not_found() => return Ok(()),
            // A role from before these kinds. Nothing in them stands in upstream's way.
            Err(error) if error.is_forbidden() && kind.is_own() => return Ok(()),
            page => page?,
        };
        let clean_one = |object: Value| async move {
            let id = ObjectId::new(kind, namespace(&object), name(&object));
            let outcome = clean(api, &id, object, dry_run).await;
            (id, outcome)
        };
        let outcomes: Vec<_> = stream::iter(page.items).map(clean_one).buffered(OBJECTS_AT_ONCE).collect().await;
        for (id, outcome) in outcomes {
            match outcome {
                Ok((is_cleaned, obstacles)) => {
                    tally.cleaned += usize::from(is_cleaned);
                    tally.obstacles.extend(obstacles.iter().map(|obstacle| format!("{id}: {obstacle}")));
                }
                Err(error) => tally.errors.push(format!("{id}: {error}")),
            }
        }
        token = page.metadata.continue_.unwrap_or_default();
        if token.is_empty() {
            return Ok(());
        }
    }
}

/// Returns whether its status had something to remove, and what keeps upstream from running it as it runs now.
async fn clean(api: &Api, id: &ObjectId, object: Value, dry_run: bool) -> client::Result<(bool, Vec<String>)> {
    let ignored = |field| format!("{field}: prometheus-operator ignores this field; rewrite it");
    let mut obstacles = Vec::from_iter(extensions_in_use(id.kind, &object["spec"]).into_iter().map(ignored));
    let is_cleaned = match dry_run {
        true => remaining_status(id.kind, &object["status"]).is_some(),
        false => clean_status(api, id, object).await?,
    };
    if id.kind.is_workload() {
        let secret = |name: String| Collection::SECRETS.url_of(&id.namespace, &name);
        if api.get(&secret(names::config_secret(id))).await?.is_some_and(|config| is_split(&config)) {
            obstacles.push("its configuration is over 1 MiB, which prometheus-operator cannot write; shrink it".into());
        }
        // It holds earlier revisions with their credentials, which a narthex that returns could go back to.
        if !dry_run {
            api.delete(&secret(names::journal(id)), &json!({})).await?;
        }
    }
    Ok((is_cleaned, obstacles))
}

async fn clean_status(api: &Api, id: &ObjectId, mut object: Value) -> client::Result<bool> {
    let url = Collection::of(id.kind).url_of(&id.namespace, &id.name);
    let mut attempts = 1;
    while let Some(status) = remaining_status(id.kind, &object["status"]) {
        let changes = [
            json!({"op": "replace", "path": "/metadata/resourceVersion", "value": object["metadata"]["resourceVersion"]}),
            json!({"op": "replace", "path": "/status", "value": status}),
        ];
        let patch = changes.map(|change| serde_json::from_value(change).expect("it is a JSON patch"));
        match api.json_patch(&format!("{url}/status"), &patch).await {
            Ok(_) => return Ok(true),
            Err(error) if error.is_not_found() => break,
            Err(error) if error.is_conflict() && attempts < ATTEMPTS => {
                attempts += 1;
                object = api.get(&url).await?.unwrap_or_default();
            }
            Err(error) => return Err(error),
        }
    }
    Ok(false)
}
