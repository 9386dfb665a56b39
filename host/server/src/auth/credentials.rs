//! The configured client keys, JWT issuers and operator keys.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Context;
use axum::http::HeaderMap;
use varco::internal::Sha256;

use super::api_keys::hash_credential;
use super::headers::get_credential;
use super::identity::Identity;
use super::jwt::{self, Issuer};
use crate::config::{OperatorConfig, ServerConfig};
use crate::error::ApiError;

pub struct Credentials {
    clients: HashMap<Sha256, Arc<Identity>>,
    operators: HashMap<Sha256, OperatorConfig>,
    issuers: Vec<Issuer>,
}

impl Credentials {
    pub fn new(config: &ServerConfig) -> anyhow::Result<Self> {
        let mut issuers = Vec::new();
        for jwt in &config.jwts {
            issuers.push(Issuer::new(jwt).with_context(|| format!("[[jwt]] `{}`", jwt.issuer))?);
        }
        let clients = config.keys.iter().map(|key| (key.sha256, Identity::from_key(key).into()));
        let operators = config.operators.iter().map(|operator| (operator.sha256, operator.clone()));
        Ok(Self { clients: clients.collect(), operators: operators.collect(), issuers })
    }

    /// Verifies the API key or JWT in `headers`. `http_client` is used to fetch a JWKS.
    pub async fn authenticate_client(
        &self,
        headers: &HeaderMap,
        http_client: &reqwest::Client,
    ) -> Result<Arc<Identity>, ApiError> {
        let credential = get_credential(headers)?.ok_or_else(|| {
            ApiError::unauthorized("missing API key; set `Authorization: Bearer` or `x-api-key`")
        })?;
        if let Some(identity) = self.clients.get(&hash_credential(credential)) {
            return Ok(identity.clone());
        }
        Ok(Box::pin(jwt::authenticate_token(&self.issuers, credential, http_client)).await?.into())
    }

    pub fn authenticate_operator(&self, headers: &HeaderMap) -> Result<&OperatorConfig, ApiError> {
        let digest = get_credential(headers)?.map(hash_credential);
        digest.and_then(|digest| self.find_operator(&digest)).ok_or_else(|| {
            ApiError::unauthorized(
                "this endpoint requires an operator key; create one with `varco key --operator`",
            )
        })
    }

    pub fn find_operator(&self, key_digest: &Sha256) -> Option<&OperatorConfig> {
        self.operators.get(key_digest)
    }
}
