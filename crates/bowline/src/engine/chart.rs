//! Rendering one chart outside any stack, as `helm template` does.

use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;

use bowline_chart::{Offline, Rendered, Values, values};
use bowline_core::{Diagnostic, ErrorCode};
use bowline_run::{Context, Events, Inputs, RenderContext};
use bowline_source::{ChartRequest, Environment, Secrets, Sources, StaleArchives, redact};
use bowline_stack::PostRenderer;

/// Helm's `--set` family, each a list of that flag's arguments.
#[derive(Clone, Debug, Default)]
pub struct SetFlags {
    pub json: Vec<String>,
    pub typed: Vec<String>,
    pub string: Vec<String>,
    pub file: Vec<String>,
    pub literal: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct ChartRender {
    pub name: String,
    pub namespace: String,
    pub chart: String,
    pub version: Option<String>,
    /// Check the chart's provenance file, against `keyring` or else GnuPG's.
    pub verify: bool,
    pub keyring: Option<PathBuf>,
    /// Paths or URLs, with `-` for standard input.
    pub values: Vec<String>,
    pub set: SetFlags,
    pub is_upgrade: bool,
    pub skip_schema_validation: bool,
    pub post_renderer: Option<PostRenderer>,
    pub offline: bool,
    pub source: bowline_source::Flags,
}

impl ChartRender {
    /// For a process that ends after it: the chart stays in memory.
    pub async fn render(self, cluster: Offline) -> Result<Rendered, Diagnostic> {
        let context = self.context()?;
        // Freeing a parsed chart takes a twentieth of the whole command, which is about to exit.
        std::mem::forget(context.clone());
        self.render_in(context, cluster).await
    }

    pub(crate) fn context(&self) -> Result<Arc<Context>, Diagnostic> {
        bowline_stack::check_release_name(&self.name)?;
        let environment = Environment::from_process();
        let limits = super::limits()?;
        let options = bowline_source::Options {
            environment: environment.clone(),
            offline: self.offline,
            flags: self.source.clone(),
            limits,
            stale_archives: StaleArchives::Keep,
            ..Default::default()
        };
        Ok(Arc::new(Context::new(
            Sources::new(options),
            Secrets::new(Default::default()),
            Events::default(),
            environment,
            limits,
        )))
    }

    pub(crate) fn request(&self) -> ChartRequest {
        ChartRequest {
            reference: self.chart.clone(),
            base: ".".into(),
            version: self.version.clone(),
            verify: Some(self.verify),
            keyring: self.keyring.clone(),
            ..ChartRequest::default()
        }
    }

    pub(crate) async fn render_in(
        self,
        context: Arc<Context>,
        cluster: Offline,
    ) -> Result<Rendered, Diagnostic> {
        let request = self.request();
        let (loaded, (values, warnings)) =
            tokio::try_join!(context.sources.chart(&request), self.user_values(&context))?;
        let render_context = RenderContext { is_install: !self.is_upgrade, ..RenderContext::FIRST_INSTALL };
        let Self { name, namespace, skip_schema_validation, post_renderer, .. } = self;
        let inputs = Inputs {
            name,
            namespace,
            chart: loaded.chart,
            values,
            secret: Vec::new(),
            is_partial: false,
            skip_schema_validation,
            post_renderer,
            patches: Vec::new(),
            build: None,
            null_rules: Default::default(),
            helm_version: None,
        };
        let shared = context.clone();
        let mut rendered = context
            .compute(move || bowline_run::render(&shared, &inputs, render_context, Arc::new(cluster)))
            .await?;
        rendered.warnings.extend(loaded.warnings.iter().map(ToString::to_string));
        rendered.warnings.extend(warnings);
        Ok(rendered)
    }

    /// In Helm's fixed order, whatever the order of the flags. Gives warnings too.
    async fn user_values(&self, context: &Context) -> Result<(Values, Vec<String>), Diagnostic> {
        let (mut merged, mut warnings) = (Values::new(), Vec::new());
        for file in &self.values {
            let bytes = if file.trim() == "-" {
                read_standard_input()?
            } else {
                context.sources.values(file).await?.into()
            };
            warnings.extend(bowline_core::paste::false_space(&redact(file), &bytes).map(|it| it.to_string()));
            values::merge(&mut merged, values::read(&bytes, &redact(file), &context.limits)?);
        }
        self.set.json.iter().try_for_each(|text| values::set_json(&mut merged, text))?;
        self.set.typed.iter().try_for_each(|text| values::set(&mut merged, text))?;
        self.set.string.iter().try_for_each(|text| values::set_string(&mut merged, text))?;
        self.set.file.iter().try_for_each(|text| values::set_file(&mut merged, text, read_file))?;
        self.set.literal.iter().try_for_each(|text| values::set_literal(&mut merged, text))?;
        Ok((merged, warnings))
    }
}

fn read_standard_input() -> Result<Vec<u8>, Diagnostic> {
    let mut bytes = Vec::new();
    std::io::stdin().read_to_end(&mut bytes).map_err(|error| {
        Diagnostic::coded(ErrorCode::FileUnreadable, "cannot read standard input").with_cause(error)
    })?;
    Ok(bytes)
}

fn read_file(path: &str) -> Result<Vec<u8>, Diagnostic> {
    if path.trim() == "-" {
        return read_standard_input();
    }
    std::fs::read(path).map_err(|error| {
        Diagnostic::coded(ErrorCode::FileUnreadable, format!("cannot read `{path}`")).with_cause(error)
    })
}
