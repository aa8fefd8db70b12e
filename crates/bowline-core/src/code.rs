//! The codes by which programs tell one error from another.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Declares [`ErrorCode`]. A test keeps the tables of `docs/errors.md` in step with the descriptions.
macro_rules! codes {
    ($($(#[doc = $about:literal])+ $name:ident,)*) => {
        /// What went wrong, in a word that later releases keep. Expect new ones.
        ///
        /// It prints and serialises in kebab case, as in `lock-held`.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(rename_all = "kebab-case")]
        #[non_exhaustive]
        pub enum ErrorCode {
            $($(#[doc = $about])+ $name,)*
            /// No code was given, as in an error of your own executor or in a journal from before there were codes.
            #[default]
            #[serde(other)]
            Other,
        }

        impl ErrorCode {
            /// Each code but `Other`, with its description.
            #[doc(hidden)]
            pub const DESCRIBED: &[(Self, &str)] = &[$((Self::$name, concat!($($about),+)),)*];
        }
    };
}

codes! {
    // Commands, files and programs
    /// A flag, an argument or a call is wrong, or does not fit the others.
    Usage,
    /// An environment variable or a setting has a wrong value, or would not be obeyed.
    InvalidSetting,
    /// The command needs a confirmation, and got none.
    NotConfirmed,
    /// The run was stopped by a signal, or cancelled.
    Interrupted,
    /// A file or folder is missing, or cannot be read.
    FileUnreadable,
    /// A file, a folder or the output cannot be written.
    FileUnwritable,
    /// A file would be overwritten.
    FileExists,
    /// A generated file differs from what would be generated now.
    FileStale,
    /// A file is not YAML, or not of the shape that it must have.
    InvalidYaml,
    /// A duration is not a number with a unit, such as `90s`.
    InvalidDuration,
    /// An input is beyond a limit on size, depth or work.
    LimitExceeded,
    /// A newer bowline wrote the file or record.
    NewerFormat,
    /// The input asks for something that bowline does not do.
    Unsupported,
    /// A program that bowline has to run is not installed.
    ProgramNotFound,
    /// A program such as `git`, `sops` or a post-renderer failed, or gave no usable output.
    ProgramFailed,
    /// A sandbox cannot be started, reached or stopped.
    SandboxFailed,
    /// A reader of the events is so far behind that it misses some.
    SlowReader,
    /// There are more problems than are listed.
    MoreProblems,
    /// The system gives no thread, signal handler or random numbers.
    System,
    /// A bug in bowline.
    Internal,

    // Stacks
    /// There is no stack file at the path.
    StackNotFound,
    /// A stack file lacks a key, or has a value that is wrong or has no effect.
    InvalidStack,
    /// A stack file or a definition has a key that bowline does not know.
    UnknownKey,
    /// No stack file defines the profile.
    UnknownProfile,
    /// A name fits no node of the stack.
    UnknownNode,
    /// A name fits several nodes.
    AmbiguousNode,
    /// Nodes, resources, types or charts need each other in a circle.
    DependencyCycle,
    /// The selection is empty, names what the stack lacks, or leaves out a node that it needs.
    InvalidSelection,
    /// A node declares no such output.
    UnknownOutput,
    /// An expression does not parse, or its types do not fit.
    InvalidExpression,
    /// An expression fails on the values that it is given.
    EvaluationFailed,
    /// An output or a field that is read has no value yet.
    ValueUnavailable,
    /// A variable has no value, or a flag sets one that the stack does not have.
    UnknownVariable,
    /// A patch is malformed, matches no object, or does not fit one that it matches.
    InvalidPatch,

    // Charts, manifests and compositions
    /// A chart's archive, metadata, ignore rules or schema is wrong, or it cannot be installed.
    InvalidChart,
    /// A chart's dependencies are missing or out of date.
    ChartDependencies,
    /// A values file or a `--set` flag is wrong.
    InvalidValues,
    /// The values do not meet the chart's schema.
    ValuesSchema,
    /// A template does not parse.
    TemplateSyntax,
    /// A template fails as it runs, or calls `fail` or `required`.
    RenderFailed,
    /// A manifest or a rendered document is no valid object, or there is none.
    InvalidManifest,
    /// The same object is declared twice, in one node or in two.
    DuplicateObject,
    /// A composition's definition is wrong, in YAML or in Rust.
    InvalidDefinition,
    /// An instance's spec does not meet its definition's schema.
    InvalidSpec,
    /// A stored spec, a status or an output does not fit the Rust type that it is read as.
    TypeMismatch,
    /// kro is not installed, or not running.
    KroUnavailable,
    /// The cluster's kro would refuse or mishandle the definition or the instance.
    KroIncompatible,

    // Sources and secrets
    /// The address or version of a source is malformed.
    InvalidSource,
    /// A source has no such chart, version, ref or file.
    SourceNotFound,
    /// A source or a secret provider gives no answer.
    SourceUnreachable,
    /// A source or a secret provider refuses the credentials, or there are none.
    SourceDenied,
    /// A source or a secret provider answers with an error, or with something unusable.
    SourceFailed,
    /// The run is offline, and needs something that is not in the cache.
    Offline,
    /// A download differs from its pinned or published digest.
    DigestMismatch,
    /// The lockfile is damaged, or lacks a source.
    InvalidLockfile,
    /// A certificate is unusable or not trusted, or a request would go on without TLS or take a login to another host.
    Tls,
    /// A secret reference, or the configuration of its provider, is wrong.
    InvalidSecretReference,
    /// A provider has no such secret, or it is not text.
    SecretUnavailable,
    /// A secret would be written where others can read it.
    SecretExposed,

    // Clusters
    /// The kubeconfig is missing or wrong, or lacks the context.
    InvalidKubeconfig,
    /// The API server gives no answer.
    ClusterUnreachable,
    /// The credentials cannot be loaded, or the API server and bowline do not accept each other's.
    Unauthenticated,
    /// RBAC, admission or a quota forbids the request.
    Forbidden,
    /// The cluster is not the one that the stack, the sealed plan or the earlier run names.
    WrongCluster,
    /// The cluster's version is outside the chart's `kubeVersion`.
    IncompatibleCluster,
    /// The cluster does not serve the kind in that API version.
    KindNotServed,
    /// An object or a namespace that is needed does not exist.
    ObjectNotFound,
    /// The API server refuses the request as invalid.
    ApiRejected,
    /// The API server is overloaded, fails, or gives an unusable answer.
    ApiFailed,
    /// The API server warns, as of a deprecated API.
    ApiWarning,
    /// An object was created or changed by someone else in the meantime.
    WriteConflict,
    /// Another field manager has set a field.
    FieldConflict,
    /// A change cannot be made to the object as it exists.
    ImmutableField,

    // Runs
    /// Another run holds the lock.
    LockHeld,
    /// The run has lost its lock, or could not renew it in time.
    LockLost,
    /// Another operation on the node is under way, or was left unfinished.
    ReleaseBusy,
    /// Someone else has written the node's record since the run read it.
    Overtaken,
    /// An object, a record or an earlier run belongs to another node, stack or tool.
    NotOwned,
    /// Data would be lost, and that was not allowed.
    DataLoss,
    /// Something that stays needs what would be removed.
    StillNeeded,
    /// An object was not deleted, by a policy or to protect data.
    ObjectKept,
    /// An object was not ready in time.
    NotReady,
    /// An object has failed, or cannot become ready.
    RolloutFailed,
    /// An object is still there after its deletion.
    NotDeleted,
    /// A hook of the stack failed, or did not finish in time.
    HookFailed,
    /// A node's `verify` found a fault.
    VerifyFailed,
    /// The node is not installed.
    NotInstalled,
    /// The node has no such revision.
    RevisionNotFound,
    /// A release's record or an inventory is incomplete, or cannot be decoded.
    DamagedRecord,
    /// Pruning is not safe for this stack or run.
    PruneRefused,
    /// Pruning leaves out nodes that may have left the stack.
    PruneIncomplete,

    // Journal, sealed plans, bootstrap and hand-off
    /// The journal cannot be read or written, or has been altered.
    JournalFailed,
    /// The journal has no such run.
    RunNotFound,
    /// The run cannot be resumed with these files and flags.
    CannotResume,
    /// The run, or a part of it, cannot be rolled back.
    CannotUndo,
    /// A bundle or a sealed folder is damaged, incomplete or of another kind.
    InvalidBundle,
    /// A bundle or a sealed plan differs from its own digests.
    BundleAltered,
    /// A bundle, or a chart that is to be verified, is not signed, or not by a trusted key.
    BadSignature,
    /// A key file is not usable.
    InvalidKey,
    /// The cluster or the inputs have changed since the plan was sealed.
    StalePlan,
    /// Something that the run needs cannot be sealed, or was not.
    NotSealed,
    /// An agent does not know the client, or its configuration does not allow the request.
    NotAllowed,
    /// An agent has run a bundle of the stack that was signed later.
    BundleSuperseded,
    /// An agent or a live page cannot be started or reached, is busy, or has lost the run.
    AgentFailed,
    /// What the cluster has of Flux or kro does not fit what is asked for.
    BootstrapConflict,
    /// Flux would not do something as bowline does.
    HandoffGap,
}

impl fmt::Display for ErrorCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
