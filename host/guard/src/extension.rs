//! Tables of `varco.toml` that another crate owns, and the values that it builds from them.

use std::any::{Any, TypeId};
use std::sync::Arc;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;
use varco_runtime::{LoadError, PolicySet, list_top_level_keys};

/// Owns some top-level keys of `varco.toml`, and builds a value from them inside each load. The
/// policies and the values of all extensions are swapped in together, or not at all.
///
/// # Examples
///
/// ```no_run
/// use varco::{ConfigExtension, Guard, LoadError, PolicySet, Source};
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct GreetingTables {
///     greeting: String,
/// }
///
/// struct Greeting(String);
///
/// struct GreetingExtension;
///
/// impl ConfigExtension for GreetingExtension {
///     type Tables = GreetingTables;
///     type Value = Greeting;
///
///     async fn build(
///         &self,
///         tables: GreetingTables,
///         _policy_set: &PolicySet,
///         _previous: Option<&Greeting>,
///     ) -> Result<Greeting, LoadError> {
///         Ok(Greeting(tables.greeting))
///     }
/// }
///
/// # async fn load_guard() -> Result<(), LoadError> {
/// let builder = Guard::builder().extension(GreetingExtension);
/// let guard = builder.load(Source::file("varco.toml")).await?;
/// let greeting = guard.snapshot().extension::<Greeting>();
/// # Ok(())
/// # }
/// ```
pub trait ConfigExtension: Send + Sync + 'static {
    /// A struct with one field for each top-level key that the extension owns.
    type Tables: DeserializeOwned + JsonSchema + Send;

    /// The result of [`Self::build`]. [`Snapshot::extension`](crate::Snapshot::extension) looks it
    /// up by this type.
    type Value: Send + Sync + 'static;

    /// Builds the value for a new version. `previous` is the value of the active version, or `None`
    /// on the first load. The new version may still be discarded, so do not modify shared state.
    ///
    /// # Errors
    ///
    /// An error rejects the whole version. Create it with
    /// [`ConfigDocument::create_error`](crate::ConfigDocument::create_error), and set
    /// [`LoadError::is_transient`] to have the load retried.
    fn build(
        &self,
        tables: Self::Tables,
        policy_set: &PolicySet,
        previous: Option<&Self::Value>,
    ) -> impl Future<Output = Result<Self::Value, LoadError>> + Send;
}

type AnyValue = Arc<dyn Any + Send + Sync>;

type ValueFuture<'a> =
    std::pin::Pin<Box<dyn Future<Output = Result<AnyValue, LoadError>> + Send + 'a>>;

/// The value of each extension, for one version of the configuration.
#[derive(Default)]
pub(crate) struct ExtensionValues(Vec<AnyValue>);

impl ExtensionValues {
    pub fn get<Value: Send + Sync + 'static>(&self) -> Option<Arc<Value>> {
        let value = self.0.iter().find(|value| value.is::<Value>())?;
        value.clone().downcast().ok()
    }

    pub fn push(&mut self, value: AnyValue) {
        self.0.push(value);
    }
}

/// The dyn-compatible form of [`ConfigExtension`].
pub(crate) trait DynExtension: Send + Sync {
    fn tables_type_id(&self) -> TypeId;

    fn list_keys(&self) -> &'static [&'static str];

    fn generate_schema(&self, generator: &mut SchemaGenerator) -> Schema;

    fn build_value<'a>(
        &'a self,
        policy_set: &'a PolicySet,
        previous: Option<&'a ExtensionValues>,
    ) -> ValueFuture<'a>;
}

impl<Extension: ConfigExtension> DynExtension for Extension {
    fn tables_type_id(&self) -> TypeId {
        TypeId::of::<Extension::Tables>()
    }

    fn list_keys(&self) -> &'static [&'static str] {
        list_top_level_keys::<Extension::Tables>()
    }

    fn generate_schema(&self, generator: &mut SchemaGenerator) -> Schema {
        Extension::Tables::json_schema(generator)
    }

    fn build_value<'a>(
        &'a self,
        policy_set: &'a PolicySet,
        previous: Option<&'a ExtensionValues>,
    ) -> ValueFuture<'a> {
        Box::pin(async move {
            let tables = policy_set.config_document().deserialize()?;
            let previous = previous.and_then(ExtensionValues::get::<Extension::Value>);
            let value = self.build(tables, policy_set, previous.as_deref()).await?;
            Ok(Arc::new(value) as AnyValue)
        })
    }
}
