//! The kinds of change to a CRD.

crate::change::rules! {
    "crd";
    CRD_REMOVED: Critical,
        "Nothing acts on these objects any more, and a tool that prunes the CRD deletes them all.",
        "Move the objects to what replaces them, and keep the CRD until that is done.";
    CRD_ADDED: Info, "A new kind becomes available.", "Apply the CRD before the operator. Helm does not on an upgrade.";
    IDENTITY_CHANGED: Critical,
        "The API server refuses to change a CRD's scope or kind.",
        "Export the objects, delete the CRD, apply the new one and create them again.";
    NAME_REMOVED: Warning, "kubectl commands that use this name fail.", "Use the plural name in scripts.";
    VERSION_NOT_SERVED: Breaking,
        "Manifests and clients that use this API version are refused.",
        "Move them to a version that both releases serve.";
    STORED_VERSION_REMOVED: Critical,
        "The API server refuses a CRD that drops a version listed in status.storedVersions, even with no objects.",
        "Migrate the stored objects first, as the upgrade steps say.";
    UNSERVED_VERSION_REMOVED: Warning,
        "Nothing can use it, but the API server refuses the CRD if status.storedVersions still lists it.",
        "Check status.storedVersions, or pass --cluster.";
    VERSION_ADDED: Info, "A new API version is served.", "Nothing.";
    VERSION_DEPRECATED: Warning, "It still works, and a later release may remove it.", "Move manifests to a newer version.";
    STORAGE_VERSION_CHANGED: Warning,
        "Each object is stored in the new version at its next write.",
        "After the upgrade, migrate the stored objects, as the upgrade steps say.";
    CONVERSION_WEBHOOK_ADDED: Warning,
        "Objects cannot be read in another version while the webhook is down. What it does to them was not checked.",
        "Make sure that the webhook has its certificate and is ready.";
    CONVERSION_WEBHOOK_REMOVED: Breaking,
        "Objects in another version are only pruned, where they were converted.",
        "Migrate all stored objects and manifests to the storage version first.";
    SUBRESOURCE_CHANGED: Breaking,
        "Clients that write status or scale in the way that they did are refused or ignored.",
        "Check autoscalers, and any other controller of these objects.";
    STATUS_SUBRESOURCE_ADDED: Warning,
        "Creating or updating an object no longer sets its status.",
        "Check any other controller that writes it, and how backups restore it.";
    SUBRESOURCE_ADDED: Info, "Objects can be scaled.", "Nothing.";
    SELECTABLE_FIELD_REMOVED: Breaking, "Requests with this field selector are refused.", "Select by label instead.";
    COLUMN_REMOVED: Info, "kubectl get no longer shows it.", "Check scripts that read the table.";

    FIELD_REMOVED: Critical,
        "The value vanishes from reads at once, and the next write erases it.",
        "Move the value to what replaces it, and take the field out of manifests.";
    FIELD_NOT_STORED: Critical,
        "The new storage version lacks the field, so the next write drops it without a warning.",
        "Move the value to what replaces it before the upgrade.";
    FIELD_LEFT_TO_CONVERSION: Warning,
        "The new storage version lacks the field, so it survives only if the conversion webhook keeps it.",
        "Read the release notes, and try one object first.";
    UNKNOWN_FIELDS_PRUNED: Critical,
        "Fields that the new schema does not name vanish from reads, and the next write erases them.",
        "Pass --objects or --cluster to see which objects have such fields.";
    FIELD_ADDED: Info, "A new field is available.", "Leave it unset while you may still roll back.";
    TYPE_CHANGED: Critical,
        "Objects with the old type cannot be applied again, and the operator may fail to read them all.",
        "Remove the field before the upgrade, and set it with its new type after.";
    FIELD_REQUIRED: Breaking,
        "An object without it cannot be created again, and edits near it are refused.",
        "Set the field in every object.";
    VALUES_NARROWED: Breaking,
        "An object with a value that is no longer allowed stays, but cannot be created again or have that value edited.",
        "Change such values first. --objects and --cluster find them.";
    DUPLICATES_REFUSED: Breaking,
        "An object with duplicates in the list cannot be created again, and server-side apply fails on it.",
        "Remove the duplicates first. --objects and --cluster find them.";
    RULE_ADDED: Breaking,
        "An object that breaks the rule cannot be created again, and edits near it are refused.",
        "Change such objects first. --objects and --cluster find them.";
    TRANSITION_RULE_ADDED: Breaking,
        "Creating an object still works, but an update that breaks the rule is refused.",
        "Make such changes before the upgrade; after it, delete the object and create it again.";
    STATUS_NARROWED: Warning,
        "Only controllers write status, so manifests are not affected.",
        "Roll out the operator straight after its CRDs, and check any other controller that writes it.";
    DEFAULT_CHANGED: Warning,
        "Objects that leave the field out get another value, when they are next read or applied.",
        "Set the field where the old behaviour matters.";
    EMPTY_DEFAULT_CHANGED: Info,
        "An empty string or list takes the place of a missing one, or the reverse. Operators seldom tell them apart.",
        "Nothing.";
    MERGING_CHANGED: Warning,
        "Server-side apply merges the field differently when several managers set it.",
        "Let one manager own the field.";
    VALUES_WIDENED: Info, "All that was allowed still is.", "Nothing.";
}
