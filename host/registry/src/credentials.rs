//! Docker's credentials, from its `config.json` or from a credential helper.

use docker_credential::{CredentialRetrievalError, DockerCredential};
use oci_client::secrets::RegistryAuth;
use tokio::sync::oneshot;

/// The key under which `docker login` stores the credentials of Docker Hub.
const DOCKER_HUB_KEY: &str = "https://index.docker.io/v1/";

pub struct Credentials {
    pub auth: RegistryAuth,
    /// Explains which credentials were sent, for the error if the registry denies access.
    pub explanation: String,
}

/// Returns anonymous credentials if Docker has no usable ones, since the repository may be public.
pub async fn read_credentials(host: &str) -> Credentials {
    let key = if matches!(host, "docker.io" | "index.docker.io") { DOCKER_HUB_KEY } else { host };
    let key = key.to_owned();
    let (sender, receiver) = oneshot::channel();
    // A runtime waits for its blocking tasks at shutdown, and a helper may never exit.
    _ = std::thread::Builder::new().spawn(move || {
        _ = sender.send(docker_credential::get_credential(&key));
    });
    let cause = match receiver.await {
        Ok(Ok(DockerCredential::UsernamePassword(username, password))) => {
            let explanation = format!("it did not accept Docker's credentials for {host}");
            return Credentials { auth: RegistryAuth::Basic(username, password), explanation };
        }
        Ok(Ok(DockerCredential::IdentityToken(_))) => {
            "Docker has an identity token, and Varco needs a user name and a password".into()
        }
        Ok(Err(error)) => describe_error(&error),
        Err(_) => "Docker's credentials cannot be read".into(),
    };
    let explanation = format!("{cause}; run `docker login {host}`");
    Credentials { auth: RegistryAuth::Anonymous, explanation }
}

/// Omits a helper's output, which may contain a secret.
fn describe_error(error: &CredentialRetrievalError) -> String {
    use CredentialRetrievalError::*;
    match error {
        HelperFailure { helper, .. } => format!("`{helper}` returned no credentials"),
        HelperCommunicationError => "Docker's credential helper cannot be run".into(),
        MalformedHelperResponse => "Docker's credential helper returned invalid JSON".into(),
        CredentialDecodingError | CredentialMismatchError => {
            "the entry in Docker's config.json is malformed".into()
        }
        ConfigNotFound | ConfigReadError => "Docker's config.json is missing or invalid".into(),
        NoCredentialConfigured => "Docker has no credentials for the registry".into(),
    }
}
