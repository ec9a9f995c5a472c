"""Every use of Pulumi's state, mocks, Automation API and private names."""
