// Karpenter's controllers and its kwok provider, in a process that listens on no port.
// Upstream's main binds metrics and health on every interface.
package main

import (
	"context"
	"os"
	"strings"

	"github.com/go-logr/zapr"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	kwok "sigs.k8s.io/karpenter/kwok/cloudprovider"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/cloudprovider/overlay"
	"sigs.k8s.io/karpenter/pkg/controllers"
	"sigs.k8s.io/karpenter/pkg/controllers/nodeoverlay"
	"sigs.k8s.io/karpenter/pkg/controllers/state"
	"sigs.k8s.io/karpenter/pkg/events"
	"sigs.k8s.io/karpenter/pkg/operator/injection"
	"sigs.k8s.io/karpenter/pkg/operator/logging"
	"sigs.k8s.io/karpenter/pkg/operator/options"
)

func main() {
	ctx := injection.WithOptionsOrDie(context.Background(), &options.Options{})
	logger := zapr.NewLogger(logging.NewLogger(ctx, "controller"))
	ctrl.SetLogger(logger)
	ctx = ctrl.LoggerInto(ctx, logger)

	// A cloud provider registers these when it is loaded.
	cloudprovider.ReservationIDLabel = reservationLabel
	v1.WellKnownLabels.Insert(strings.Fields(os.Getenv("WELL_KNOWN_LABELS"))...)

	config := ctrl.GetConfigOrDie()
	config.QPS, config.Burst = 200, 400
	manager := lo.Must(ctrl.NewManager(config, ctrl.Options{
		Metrics:     metrics.Options{BindAddress: "0"},
		BaseContext: func() context.Context { return ctx },
	}))
	addIndexes(ctx, manager)

	kube, now, store := manager.GetClient(), clock.RealClock{}, nodeoverlay.NewInstanceTypeStore()
	plain := cloud{kwok.NewCloudProvider(ctx, kube, nil), kube}
	overlaid := overlay.Decorate(plain, kube, store)
	recorder := events.NewRecorder(manager.GetEventRecorderFor("karpenter"))
	cluster := state.NewCluster(now, kube, overlaid)
	for _, each := range controllers.NewControllers(ctx, manager, now, kube, recorder, overlaid, plain, cluster, store) {
		lo.Must0(each.Register(ctx, manager))
	}
	lo.Must0(manager.Start(ctx))
}

// The fields that the controllers list by. Upstream adds them in a function that it does not export.
func addIndexes(ctx context.Context, manager ctrl.Manager) {
	index(ctx, manager, &corev1.Pod{}, "spec.nodeName", func(p *corev1.Pod) string { return p.Spec.NodeName })
	index(ctx, manager, &corev1.Node{}, "spec.providerID", func(n *corev1.Node) string { return n.Spec.ProviderID })
	index(ctx, manager, &storagev1.VolumeAttachment{}, "spec.nodeName",
		func(a *storagev1.VolumeAttachment) string { return a.Spec.NodeName })
	index(ctx, manager, &v1.NodeClaim{}, "status.providerID", func(c *v1.NodeClaim) string { return c.Status.ProviderID })
	for name, part := range map[string]func(*v1.NodeClassReference) string{
		"group": func(r *v1.NodeClassReference) string { return r.Group },
		"kind":  func(r *v1.NodeClassReference) string { return r.Kind },
		"name":  func(r *v1.NodeClassReference) string { return r.Name },
	} {
		index(ctx, manager, &v1.NodeClaim{}, "spec.nodeClassRef."+name,
			func(c *v1.NodeClaim) string { return part(c.Spec.NodeClassRef) })
		index(ctx, manager, &v1.NodePool{}, "spec.template.spec.nodeClassRef."+name,
			func(p *v1.NodePool) string { return part(p.Spec.Template.Spec.NodeClassRef) })
	}
}

func index[T client.Object](ctx context.Context, manager ctrl.Manager, kind T, field string, value func(T) string) {
	lo.Must0(manager.GetFieldIndexer().IndexField(ctx, kind, field, func(obj client.Object) []string {
		return []string{value(obj.(T))}
	}))
}
