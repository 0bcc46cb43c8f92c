"""The families for sharp, spiky signals: boosted trees and small networks on a bank of lags and filters."""
