"""Drop-ins for those of scikit-learn's estimators whose time goes on finding neighbours."""
