//! The Azure storage account and identity. object_store's variables count, and also those of `az`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};

use super::{install_tls, refuse_plain_http, variable};

/// For each setting: the variable of `az`, and its name in a connection string.
const SETTINGS: [(AzureConfigKey, &str, &str); 4] = [
    (AzureConfigKey::AccountName, "AZURE_STORAGE_ACCOUNT", "AccountName"),
    (AzureConfigKey::AccessKey, "AZURE_STORAGE_KEY", "AccountKey"),
    (AzureConfigKey::SasKey, "AZURE_STORAGE_SAS_TOKEN", "SharedAccessSignature"),
    (AzureConfigKey::Endpoint, "AZURE_STORAGE_SERVICE_ENDPOINT", "BlobEndpoint"),
];

pub fn storage_builder() -> Result<MicrosoftAzureBuilder> {
    install_tls();
    let connection = variable("AZURE_STORAGE_CONNECTION_STRING").unwrap_or_default();
    let in_connection = |name: &str| {
        let mut pairs = connection.split(';').filter_map(|pair| pair.trim().split_once('='));
        pairs.find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.to_owned())
    };
    let mut builder = MicrosoftAzureBuilder::from_env();
    for (key, of_az, of_connection) in SETTINGS {
        if builder.get_config_value(&key).is_none()
            && let Some(value) = variable(of_az).or_else(|| in_connection(of_connection))
        {
            builder = builder.with_config(key, value);
        }
    }
    let account = builder.get_config_value(&AzureConfigKey::AccountName);
    ensure!(
        account.is_some() || variable("AZURE_STORAGE_USE_EMULATOR").is_some(),
        "az:// names a container; name its storage account in AZURE_STORAGE_ACCOUNT"
    );
    let endpoint = builder.get_config_value(&AzureConfigKey::Endpoint);
    refuse_plain_http("Azure", endpoint.as_deref(), "AZURE_ALLOW_HTTP")?;
    if let (None, Some(account), Some(suffix)) =
        (endpoint, account, in_connection("EndpointSuffix"))
    {
        builder = builder.with_endpoint(format!("https://{account}.blob.{suffix}"));
    }
    // object_store asks `az` only if there is no key and no workload identity. A client ID alone
    // names a managed identity.
    let is_chosen = ["AZURE_USE_AZURE_CLI", "AZURE_CLIENT_ID"].map(variable) != [None, None];
    Ok(if !is_chosen && has_logged_in() { builder.with_use_azure_cli(true) } else { builder })
}

fn has_logged_in() -> bool {
    let folder = variable("AZURE_CONFIG_DIR").map(PathBuf::from);
    let folder = folder.or_else(|| Some(std::env::home_dir()?.join(".azure")));
    // `az` makes this file at its first run, and lists subscriptions in it after a login.
    let profile = folder.and_then(|it| std::fs::read_to_string(it.join("azureProfile.json")).ok());
    profile.is_some_and(|profile| profile.contains("tenantId"))
}
